package mark

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
)

// A mark with a state topic and a long history would not fit in a commit. Its JSON is then
// packed, as the base64 of its DEFLATE stream.

const (
	// usualLimit is the default of the brokers' offset.metadata.max.bytes.
	usualLimit = 4096
	// maxUnpacked is far more than any mark has.
	maxUnpacked = 1 << 20
)

func pack(body []byte) []byte {
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.BestCompression) // The level is valid.
	_, _ = writer.Write(body)                                    // A buffer takes it all.
	_ = writer.Close()
	return base64.RawURLEncoding.AppendEncode(nil, packed.Bytes())
}

// unmarshalBody reads what follows a mark's version.
func unmarshalBody[Part Mark | sharing](version, body string, into *Part) (err error) {
	text := []byte(body)
	if version == stateVersion && !strings.HasPrefix(body, "{") {
		unpacked := flate.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(body)))
		if text, err = io.ReadAll(io.LimitReader(unpacked, maxUnpacked)); err != nil {
			return err
		}
	}
	return json.Unmarshal(text, into)
}
