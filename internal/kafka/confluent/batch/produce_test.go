package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Another implementation of the wire format makes both the input and what is expected.

func produceRequest(correlation int32, change func(*kmsg.ProduceRequest), partitions ...int32) []byte {
	request := kmsg.ProduceRequest{Version: 10, TransactionID: new("id"), Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{{Topic: "out"}}}
	for _, partition := range partitions {
		records := bytes.Repeat([]byte{byte(partition)}, 10*int(partition))
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records})
	}
	if change != nil {
		change(&request)
	}
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, &request, correlation)
}

// produceResponse has an error, with all that can come with one, for each odd partition.
func produceResponse(correlation int32, partitions ...int32) []byte {
	response := kmsg.ProduceResponse{
		Version: 10, ThrottleMillis: 7, Topics: []kmsg.ProduceResponseTopic{{Topic: "out"}},
		Brokers: []kmsg.ProduceResponseBroker{{NodeID: 2, Host: "other", Port: 9092}},
	}
	for _, partition := range partitions {
		answer := kmsg.NewProduceResponseTopicPartition()
		if answer.Partition, answer.BaseOffset = partition, 1000+int64(partition); partition%2 == 1 {
			answer.ErrorCode, answer.ErrorMessage, answer.CurrentLeader.LeaderID = 6, new(fmt.Sprint("about ", partition)), 2
			answer.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 1, ErrorMessage: new("bad")}, {}}
		}
		response.Topics[0].Partitions = append(response.Topics[0].Partitions, answer)
	}
	frame := response.AppendTo(append(binary.BigEndian.AppendUint32(make([]byte, 4), uint32(correlation)), 0))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func TestEachPartOfAJointRequestGetsItsOwnAnswer(t *testing.T) {
	var partitions []int32
	var requests [][]byte
	var want []byte
	for i := range int32(200) {
		partition := (i*7 + 3) % 200
		partitions, requests = append(partitions, partition), append(requests, produceRequest(50+i, nil, partition))
		want = append(want, produceResponse(50+i, partition)...)
	}
	joined, request, responses := joinAndSplit(requests, produceResponse(50, slices.Sorted(slices.Values(partitions))...))
	if joined != len(requests) || !bytes.Equal(request, produceRequest(50, nil, partitions...)) {
		t.Errorf("%d requests were joined, or they differ from one request for all partitions", joined)
	}
	if !bytes.Equal(responses, want) {
		t.Error("the responses differ from those to the single requests")
	}
}

func TestOnlyLikeRequestsOfATransactionAreJoined(t *testing.T) {
	for name, second := range map[string][]byte{
		"the same partition":  produceRequest(2, nil, 1),
		"two partitions":      produceRequest(2, nil, 2, 3),
		"another topic":       produceRequest(2, func(r *kmsg.ProduceRequest) { r.Topics[0].Topic = "dlq" }, 2),
		"another transaction": produceRequest(2, func(r *kmsg.ProduceRequest) { r.TransactionID = new("ix") }, 2),
		"no transaction":      produceRequest(2, func(r *kmsg.ProduceRequest) { r.TransactionID = nil }, 2),
		"another version":     produceRequest(2, func(r *kmsg.ProduceRequest) { r.Version = 9 }, 2),
		"an old version":      produceRequest(2, func(r *kmsg.ProduceRequest) { r.Version = 8 }, 2),
		"tags":                produceRequest(2, func(r *kmsg.ProduceRequest) { r.UnknownTags.Set(9, nil) }, 2),
		"too many bytes":      produceRequest(2, nil, 60_000),
	} {
		first := produceRequest(1, nil, 1)
		if joined, request, _ := joinAndSplit([][]byte{first, second}, nil); joined != 1 || !bytes.Equal(request, first) {
			t.Errorf("%s: %d requests were joined, or the first has changed", name, joined)
		}
	}
}

func TestAResponseThatLacksAPartIsRefused(t *testing.T) {
	requests, whole := [][]byte{produceRequest(1, nil, 1), produceRequest(2, nil, 2)}, produceResponse(1, 1, 2)
	for _, response := range [][]byte{produceResponse(1, 1), produceResponse(1, 1, 3), whole[:len(whole)/2], nil} {
		if _, _, responses := joinAndSplit(requests, response); responses != nil {
			t.Errorf("%x was split", response)
		}
	}
}

func FuzzJoinAndSplit(f *testing.F) {
	f.Add(produceRequest(1, nil, 1), produceRequest(2, nil, 2), produceResponse(1, 2, 1))
	f.Fuzz(func(t *testing.T, first, second, response []byte) {
		joined, request, responses := joinAndSplit([][]byte{first, second}, response)
		for frames, want := range map[*[]byte]int{&request: min(joined, 1), &responses: joined} {
			count := 0
			for rest := *frames; len(rest) > 0; count++ {
				rest = rest[4+binary.BigEndian.Uint32(rest):]
			}
			if *frames != nil && count != want {
				t.Errorf("%x has %d frames, want %d", *frames, count, want)
			}
		}
	})
}
