// Package textfile turns the bytes of a file, as any editor or shell may have saved it, into plain text.
package textfile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode returns UTF-8 with LF line ends. It reads gzip, UTF-8 with or without a byte order mark,
// and UTF-16, up to limit bytes before and after decompression. Name is only for errors.
func Decode(name string, data []byte, limit int) ([]byte, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) && len(data) <= limit {
		var err error
		if data, err = gunzip(data, limit+1); err != nil {
			return nil, fmt.Errorf("%s: the gzip data is damaged or cut off (%w); copy the file again", name, err)
		}
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB; check that it is the right file", name, limit>>20)
	}
	if order := utf16Order(data); order != nil {
		var whole bool
		if data, whole = fromUTF16(data, order); !whole {
			return nil, fmt.Errorf("%s: the UTF-16 text is damaged or cut off; save it again as UTF-8", name)
		}
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if !isText(data) {
		line := 0
		for text := range bytes.Lines(data) {
			if line++; !isText(text) {
				break
			}
		}
		return nil, fmt.Errorf("%s: line %d is not text; save the file as UTF-8", name, line)
	}
	return data, nil
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func gunzip(data []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, int64(limit)))
}

// utf16Order goes by the byte order mark, or else by the zero half of a first character that is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 refuses broken pairs, which the usual decoders replace without a word.
func fromUTF16(data []byte, order binary.ByteOrder) (text []byte, whole bool) {
	text = make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if data = data[2:]; len(data) < 2 {
				return nil, false
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return nil, false
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text, len(data) == 0
}
