package journal

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	textdecode "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const (
	formatVersion = 1
	versionKey    = "formatVersion"
	recordKey     = "record.json"
	privateKey    = "private.json"
	packedSuffix  = ".gz"

	// maxReadable is the size up to which JSON is stored as it is.
	maxReadable = 256 << 10
	maxUnpacked = 256 << 20
)

var errNewer = errors.New("it was written by a newer kubectl-meshupgrade")

// entries are the keys of a ConfigMap or a Secret.
type entries map[string][]byte

func encode[T any](key string, value *T) (entries, error) {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return nil, err
	}
	if len(content) > maxReadable {
		key += packedSuffix
		if content, err = pack(content); err != nil {
			return nil, err
		}
	}
	if len(content) >= corev1.MaxSecretSize {
		return nil, fmt.Errorf("it takes %d bytes when compressed, more than one Kubernetes object can hold",
			len(content))
	}
	return entries{versionKey: []byte(strconv.Itoa(formatVersion)), key: content}, nil
}

func decode[T any](key string, stored entries) (*T, error) {
	version, err := strconv.Atoi(string(stored[versionKey]))
	switch {
	case err != nil || version < 1:
		return nil, errors.New("it has no valid " + versionKey)
	case version > formatVersion:
		return nil, fmt.Errorf("%w, in format %d", errNewer, version)
	}
	content := stored[key]
	if packed, found := stored[key+packedSuffix]; found {
		if content, err = textdecode.Gunzip(bytes.NewReader(packed), maxUnpacked); err != nil {
			return nil, fmt.Errorf("%s: %w", key+packedSuffix, err)
		}
	}
	if len(content) == 0 {
		return nil, errors.New("it has no " + key)
	}
	value := new(T)
	if err := json.Unmarshal(content, value); err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return value, nil
}

func pack(content []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(content)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}
