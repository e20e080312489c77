package monitor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// series writes metrics that share their labels. The client library's constant metrics
// would each copy them, which is most of a scrape's memory with thousands of partitions.
type series struct {
	out chan<- prometheus.Metric
	// labels are in the order of their names. They have no spare capacity, so a registry that adds one copies them.
	labels []*dto.LabelPair
}

func (s series) with(name, value string) series {
	at, _ := slices.BinarySearchFunc(s.labels, name, func(pair *dto.LabelPair, name string) int { return strings.Compare(pair.GetName(), name) })
	s.labels = slices.Clip(slices.Concat(s.labels[:at], []*dto.LabelPair{{Name: &name, Value: &value}}, s.labels[at:]))
	return s
}

func (s series) at(stage, topic string, partition int32) series {
	return s.with("stage", stage).with("topic", topic).with("partition", strconv.Itoa(int(partition)))
}

func (s series) gauge(desc *prometheus.Desc, value float64) {
	s.out <- &metric{desc: desc, labels: s.labels, gauge: &dto.Gauge{Value: &value}}
}

func (s series) counter(desc *prometheus.Desc, value int64) {
	s.out <- &metric{desc: desc, labels: s.labels, counter: &dto.Counter{Value: new(float64(value))}}
}

// histogram takes the count of the values up to each bound, and keeps bounds.
func (s series) histogram(desc *prometheus.Desc, bounds []float64, within []int64, count int64, sum float64) {
	buckets := make([]*dto.Bucket, len(bounds))
	for i := range bounds {
		buckets[i] = &dto.Bucket{UpperBound: &bounds[i], CumulativeCount: new(uint64(within[i]))}
	}
	s.out <- &metric{desc: desc, labels: s.labels, histogram: &dto.Histogram{SampleCount: new(uint64(count)), SampleSum: &sum, Bucket: buckets}}
}

// metric is a prometheus.Metric with one of the three kinds of value.
type metric struct {
	desc      *prometheus.Desc
	labels    []*dto.LabelPair
	gauge     *dto.Gauge
	counter   *dto.Counter
	histogram *dto.Histogram
}

func (m *metric) Desc() *prometheus.Desc { return m.desc }

func (m *metric) Write(out *dto.Metric) error {
	out.Label, out.Gauge, out.Counter, out.Histogram = m.labels, m.gauge, m.counter, m.histogram
	return nil
}
