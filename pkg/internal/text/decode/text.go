// Package decode unpacks what users and other programs have saved, within limits.
package decode

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file as UTF-8 with LF line ends. It reads gzip, UTF-8, and UTF-16 with a byte order mark,
// up to limit bytes before and after decompression. Name is only for errors.
func Text(name string, data []byte, limit int) ([]byte, error) {
	return ReadText(name, bytes.NewReader(data), len(data), limit)
}

// ReadText is Text for a stream, of which it holds one copy if the expected size is right.
func ReadText(name string, stream io.Reader, expected, limit int) ([]byte, error) {
	limited := &io.LimitedReader{R: stream, N: int64(limit) + 1}
	source := bufio.NewReader(limited)
	overLimit := fmt.Errorf("%s: %w; check that it is the right file", name, tooLarge(limit))
	// An error shows again in the read that follows.
	if magic, _ := source.Peek(len(gzipMagic)); bytes.Equal(magic, gzipMagic) {
		unpacked, err := Gunzip(source, limit)
		if errors.Is(err, errTooLarge) || limited.N == 0 {
			return nil, overLimit
		} else if err != nil {
			return nil, fmt.Errorf("%s: the gzip data is damaged or cut off (%w); copy the file again", name, err)
		}
		source, expected = bufio.NewReader(bytes.NewReader(unpacked)), len(unpacked)
	}
	text := bytes.NewBuffer(make([]byte, 0, min(expected, limit)+bytes.MinRead))
	if _, err := text.ReadFrom(transform.NewReader(source, unicode.BOMOverride(transform.Nop))); limited.N == 0 {
		return nil, overLimit
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	data := text.Bytes()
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
