package debounce

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"

	"example.com/kafka-dedup/internal/store"
)

const digestBytes = 16

// appendNote appends what the header of a released record says: "OFFSET/DIGEST". With the
// digest, a rebuild needs neither a schema nor the record, which a dead letter may omit.
func appendNote(dst []byte, last *arrival) []byte {
	var digest [digestBytes]byte
	binary.BigEndian.PutUint64(digest[:], last.id.Hi)
	binary.BigEndian.PutUint64(digest[8:], last.id.Lo)
	return base64.RawURLEncoding.AppendEncode(append(strconv.AppendInt(dst, last.offset, 10), '/'), digest[:])
}

var errBadNote = errors.New("its provenance does not name a record and its id")

func parseNote(note []byte) (offset int64, id store.Digest, _ error) {
	number, text, _ := bytes.Cut(note, []byte("/"))
	offset, numberErr := strconv.ParseInt(string(number), 10, 64)
	digest, err := base64.RawURLEncoding.AppendDecode(make([]byte, 0, digestBytes), text)
	if numberErr != nil || offset < 0 || err != nil || len(digest) != digestBytes {
		return 0, id, errBadNote
	}
	return offset, store.Digest{Hi: binary.BigEndian.Uint64(digest), Lo: binary.BigEndian.Uint64(digest[8:])}, nil
}
