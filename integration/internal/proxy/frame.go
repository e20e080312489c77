package proxy

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A frame holds at least a correlation id, and at most what a broker takes.
const minFrameBytes, maxFrameBytes = 4, 100 << 20

// frame is a request or a response, without its length.
type frame []byte

// kind says how to read a request and its response.
type kind struct {
	key     kmsg.Key
	version int16
}

func readFrame(from io.Reader) (frame, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < minFrameBytes || size > maxFrameBytes {
		return nil, fmt.Errorf("a frame of %d bytes is not Kafka's", size)
	}
	f := make(frame, size)
	_, err := io.ReadFull(from, f)
	return f, err
}

func (f frame) writeTo(to io.Writer) error {
	buffers := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(f))), f}
	_, err := buffers.WriteTo(to)
	return err
}

func (f frame) kind() kind {
	reader := kbin.Reader{Src: f}
	return kind{kmsg.Key(reader.Int16()), reader.Int16()}
}

func (f frame) requestID() int32 { return (&kbin.Reader{Src: f[4:]}).Int32() }

func (f frame) responseID() int32 { return (&kbin.Reader{Src: f}).Int32() }

func (f frame) parseRequest(into kmsg.Request) error {
	into.SetVersion(f.kind().version)
	reader := kbin.Reader{Src: f}
	reader.Span(8) // The kind and the correlation id.
	reader.NullableString()
	if into.IsFlexible() {
		kmsg.SkipTags(&reader)
	}
	return into.ReadFrom(reader.Src)
}

// parseResponse returns a header that may be appended to.
func (f frame) parseResponse(asked kind) (header frame, body kmsg.Response, err error) {
	body = asked.key.Response()
	body.SetVersion(asked.version)
	reader := kbin.Reader{Src: f[4:]}
	if body.IsFlexible() && asked.key != kmsg.ApiVersions {
		kmsg.SkipTags(&reader)
	}
	return slices.Clip(f[:len(f)-len(reader.Src)]), body, body.ReadFrom(reader.Src)
}
