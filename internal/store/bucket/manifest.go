package bucket

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

const (
	formatVersion = 1
	// maxManifestBytes is room for about 400,000 files.
	maxManifestBytes = 64 << 20
)

// ErrDamaged says that a backup is not as it was written.
var ErrDamaged = errors.New("the backup is damaged")

// errForeign marks a manifest of a newer format or of another partition. It is neither
// used nor deleted.
var errForeign = errors.New("the backup is left alone")

// envelope guards a manifest with a checksum of its own.
type envelope struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Backup  json.RawMessage `json:"backup"`
}

type manifest struct {
	Pipeline  string `json:"pipeline"`
	Partition int32  `json:"partition"`
	// Rule is for people. The mark holds its hash and the topic ids.
	Rule    string    `json:"rule,omitempty"`
	Mark    string    `json:"mark"`
	Created time.Time `json:"created"`
	Files   []file    `json:"files"`
}

type file struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)
	plainSum  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// object names the file within its series. RocksDB reuses names, so the name includes the checksum.
func (f file) object() string { return f.SHA256[:32] + "-" + f.Name }

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (m *manifest) encode() (string, error) {
	body, err := json.Marshal(m)
	return fmt.Sprintf(`{"version":%d,"sha256":%q,"backup":%s}`+"\n", formatVersion, checksum(body), body), err
}

// parseManifest fails with ErrDamaged or errForeign.
func parseManifest(text []byte) (m manifest, parsed *mark.Mark, err error) {
	var outer envelope
	err = json.Unmarshal(text, &outer)
	if outer.Version > formatVersion {
		return m, nil, fmt.Errorf("%w: it has format %d and this release reads format %d", errForeign, outer.Version, formatVersion)
	}
	if err != nil || outer.Version != formatVersion || outer.SHA256 != checksum(outer.Backup) || json.Unmarshal(outer.Backup, &m) != nil {
		return manifest{}, nil, fmt.Errorf("%w: its manifest does not match its checksum", ErrDamaged)
	}
	names := map[string]bool{}
	for _, f := range m.Files {
		if !plainName.MatchString(f.Name) || !plainSum.MatchString(f.SHA256) || f.Size < 0 || names[f.Name] {
			return manifest{}, nil, fmt.Errorf("%w: its manifest names an impossible file, %.40q", ErrDamaged, f.Name)
		}
		names[f.Name] = true
	}
	if parsed, err = mark.Parse(m.Mark); err != nil {
		return manifest{}, nil, fmt.Errorf("%w: %w", errForeign, err)
	}
	return m, parsed, nil
}
