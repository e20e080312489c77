package confluent

// BrokerCount is the number of brokers that the cluster lists, or 0 if it does
// not answer at once. Unlike Brokers, it needs no permission.
func (c *Client) BrokerCount() int64 {
	const waitMs = 2000
	metadata, err := c.base.GetMetadata(nil, false, waitMs)
	if err != nil {
		return 0
	}
	return int64(len(metadata.Brokers))
}
