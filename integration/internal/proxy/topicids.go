package proxy

import "github.com/twmb/franz-go/pkg/kmsg"

// HideTopicIDs makes the cluster look like one that gives every topic the id
// zero, or like itself again. It holds for new connections.
func (p *Proxy) HideTopicIDs(hide bool) { p.hidesIDs.Store(hide) }

// hideIDs reports whether it has changed a response.
func hideIDs(response kmsg.Response) bool {
	const lastFetchByName = 12
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Topics {
			r.Topics[i].TopicID = [16]byte{}
		}
	case *kmsg.ApiVersionsResponse:
		for i, api := range r.ApiKeys {
			if kmsg.Key(api.ApiKey) == kmsg.Fetch {
				r.ApiKeys[i].MaxVersion = lastFetchByName
			}
		}
	default:
		return false
	}
	return true
}
