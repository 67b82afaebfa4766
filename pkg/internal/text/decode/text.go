// Package decode unpacks what users and other programs have saved, within limits.
package decode

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file as UTF-8 with LF line ends. It reads gzip, UTF-8, and UTF-16 with a byte order mark,
// up to limit bytes before and after decompression. Name is only for errors.
func Text(name string, data []byte, limit int) ([]byte, error) {
	var err error
	if len(data) > limit {
		err = tooLarge(limit)
	} else if bytes.HasPrefix(data, gzipMagic) {
		data, err = Gunzip(bytes.NewReader(data), limit)
	}
	if errors.Is(err, errTooLarge) {
		return nil, fmt.Errorf("%s: %w; check that it is the right file", name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the gzip data is damaged or cut off (%w); copy the file again", name, err)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", name, err)
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s: line %d is not text; save the file as UTF-8", name, number)
		}
	}
	return data, nil
}
