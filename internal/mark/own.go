package mark

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"example.com/kafka-dedup/stream"
)

// Own tells the records that belong to a commit from others of the partition in a Sent
// range. A shared producer that a lost mark had named cannot be fenced, so it may write
// there before it finds out and aborts.
type Own struct {
	// From is an offset of the destination before which none of them lies.
	From int64
	// Least and Most bound the input offsets in their headers.
	Least int64
	Most  int64
	// Last is the HeaderSum of the last one.
	Last uint32
}

// HeaderSum is a checksum of a record's provenance header.
func HeaderSum(record *stream.Record) uint32 { return crc32.ChecksumIEEE(HeaderOf(record)) }

// MarshalText packs the numbers, since a commit has little room.
func (o *Own) MarshalText() ([]byte, error) {
	packed := appendNumbers(binary.BigEndian.AppendUint32(nil, o.Last), o.From, o.Least, o.Most-o.Least)
	return base64.RawURLEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText reverses MarshalText.
func (o *Own) UnmarshalText(text []byte) error {
	packed, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(packed) < crc32.Size || !readNumbers(packed[crc32.Size:], &o.From, &o.Least, &o.Most) {
		return errors.New("the description of its own records cannot be read")
	}
	o.Last = binary.BigEndian.Uint32(packed)
	o.Most += o.Least
	return nil
}
