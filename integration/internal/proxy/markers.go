package proxy

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// SkipMarkers is for a proxy on the brokers' own listener. It keeps a producer's
// next marker from each of the topics and tells the coordinator that all went
// well, which is what a partition without a leader comes to (KAFKA-20734).
func (p *Proxy) SkipMarkers(producerID int64, topics ...string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, topic := range topics {
		p.skips[marker{producerID, topic}] = true
	}
}

// Skipped reports whether every marker of a producer that was to be skipped has been.
func (p *Proxy) Skipped(producerID int64) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for m := range p.skips {
		if m.producerID == producerID {
			return false
		}
	}
	return true
}

type marker struct {
	producerID int64
	topic      string
}

// withoutSkipped returns a request less the markers that are to be skipped, and
// the answers for those.
func (p *Proxy) withoutSkipped(request frame) (frame, []kmsg.WriteTxnMarkersResponseMarker) {
	var write kmsg.WriteTxnMarkersRequest
	if request.kind().key != kmsg.WriteTxnMarkers || request.parseRequest(&write) != nil {
		return request, nil
	}
	header := slices.Clip(request[:len(request)-len(write.AppendTo(nil))])
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var answers []kmsg.WriteTxnMarkersResponseMarker
	for i, m := range write.Markers {
		write.Markers[i].Topics = slices.DeleteFunc(m.Topics, func(topic kmsg.WriteTxnMarkersRequestMarkerTopic) bool {
			if !p.skips[marker{m.ProducerID, topic.Topic}] {
				return false
			}
			delete(p.skips, marker{m.ProducerID, topic.Topic})
			answer := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: partition})
			}
			answers = addAnswers(answers, kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID, Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{answer}})
			return true
		})
	}
	write.Markers = slices.DeleteFunc(write.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) bool { return len(m.Topics) == 0 })
	return write.AppendTo(header), answers
}

// addAnswers keeps one entry for each producer.
func addAnswers(all []kmsg.WriteTxnMarkersResponseMarker, more ...kmsg.WriteTxnMarkersResponseMarker) []kmsg.WriteTxnMarkersResponseMarker {
	for _, answer := range more {
		if i := slices.IndexFunc(all, func(m kmsg.WriteTxnMarkersResponseMarker) bool { return m.ProducerID == answer.ProducerID }); i >= 0 {
			all[i].Topics = append(all[i].Topics, answer.Topics...)
		} else {
			all = append(all, answer)
		}
	}
	return all
}
