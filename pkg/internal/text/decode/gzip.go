package decode

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

var gzipMagic = []byte{0x1f, 0x8b}

// errTooLarge is wrapped by the error for data that passes its limit.
var errTooLarge = errors.New("larger than the limit")

func tooLarge(limit int) error { return fmt.Errorf("%w of %d MiB", errTooLarge, limit>>20) }

// Gunzip reads to the end, where the checksum is. Data that unpacks to more than limit bytes is an error.
func Gunzip(r io.Reader, limit int) ([]byte, error) {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unzipped, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, tooLarge(limit)
	}
	return data, nil
}
