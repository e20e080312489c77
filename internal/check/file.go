package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/check/samplefile"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/pipeline"
)

// fileTrial is what a sampler needs for a file. The stage sees each record's index as its offset.
type fileTrial struct {
	records  []samplefile.Record
	verdicts []Verdict
}

func (f *fileTrial) place(index int64) Place {
	r := &f.records[index]
	return Place{r.Partition, r.Offset, r.Line, r.Item}
}

func (f *fileTrial) released(index int64, isSuperseded bool) {
	if f == nil || f.verdicts[index].Kind != superseded {
		return
	}
	v := &f.verdicts[index]
	if v.Fate = toOutput; !isSuperseded {
		v.Kind = kept
	}
}

// SuitsFile returns a UsageError for a pipeline that RunFile cannot try.
func SuitsFile(config *pipeline.Config) error {
	if config.IDs == nil {
		return pipeline.UsageError{Err: fmt.Errorf("a file shows which records a rule drops as duplicates, and the %s stage drops none; check it against its topic instead", config.Kind)}
	}
	return nil
}

// RunFile tries a pipeline whose config is complete on the records of one input, or of several
// that merge. It contacts nothing but a schema registry. source names the file, for people.
func RunFile(ctx context.Context, config *pipeline.Config, file *samplefile.File, source string, options Options) (*Report, error) {
	if err := errors.Join(SuitsFile(config), checkTopics(config, file, source)); err != nil {
		return nil, err
	}
	s, err := newSampler(Sampling{Spec: &config.Spec, StopsAtBadRecord: options.StopsAtBadRecord, Schemas: options.Schemas, Repartitions: config.Repartition})
	if err != nil {
		return nil, err
	}
	s.Verdicts, s.bareValues = make([]Verdict, len(file.Records)), !file.Kcat
	s.file = &fileTrial{records: file.Records, verdicts: s.Verdicts}
	report := &Report{}
	if err := s.judgeFile(ctx); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		report.add(Fault, "sample", "dedup run would wait here until that is fixed", "%v", err)
		return report, nil
	}
	report.Sample = s.finish()
	report.checkFile(file, source)
	report.checkSample(report.Sample, s.Sampling)
	return report, nil
}

// checkTopics refuses to let topics share their ids, unless the pipeline would.
func checkTopics(config *pipeline.Config, file *samplefile.File, source string) error {
	first := file.Records[0].Topic
	other := slices.IndexFunc(file.Records, func(r samplefile.Record) bool { return r.Topic != first })
	if other < 0 || config.Merges {
		return nil
	}
	return pipeline.UsageError{Err: fmt.Errorf("%s has records of topic %.250q and, on line %d, of %.250q; give one topic at a time, unless the pipeline merges them",
		source, first, file.Records[other].Line, file.Records[other].Topic)}
}

// judgeFile gives each partition a stage of its own, unless equal ids would be brought together.
func (s *sampler) judgeFile(ctx context.Context) error {
	indices, all := map[int32][]int64{}, make([]int64, len(s.file.records))
	for i, r := range s.file.records {
		if indices[r.Partition] == nil {
			s.Partitions = append(s.Partitions, r.Partition)
		}
		indices[r.Partition], all[i] = append(indices[r.Partition], int64(i)), int64(i)
	}
	if s.Repartitions {
		return s.judgeRecords(ctx, 0, all)
	}
	for _, partition := range s.Partitions {
		if err := s.judgeRecords(ctx, partition, indices[partition]); err != nil {
			return err
		}
	}
	return nil
}

func (s *sampler) judgeRecords(ctx context.Context, partition int32, indices []int64) error {
	return s.judge(partition, func(t *trial) error {
		for _, index := range indices {
			r := s.file.records[index]
			r.Offset = index
			if err := errors.Join(ctx.Err(), s.take(t, spot{r.Partition, index}, &r.Record)); err != nil {
				return fmt.Errorf("%v: %w", s.file.place(index), err)
			}
		}
		return nil
	})
}

// checkFile says how the file was read.
func (r *Report) checkFile(file *samplefile.File, source string) {
	count, how := english.Plural(len(file.Records), "record", ""), "values with no keys, headers or timestamps"
	if file.Kcat {
		how = "as kcat -J writes them"
	}
	if file.Array {
		source = "the array in " + source
	}
	r.add(OK, "sample", "", "%s of %s, %s", count, source, how)
	if file.MayBeArray {
		r.add(Warning, "sample", "if its elements are the records, set the format to array",
			"the only line is an array, which is taken for the value of one record").about(setting.SampleFormat)
	}
	if file.Decoded {
		r.add(Warning, "sample", "dump the topic without kcat's -s, and name the schema registry",
			"kcat has decoded Avro, so the records are JSON here; on the topic, only an avro: field would read them")
	}
}
