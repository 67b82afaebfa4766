package decode

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

func zipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(data); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	return out.Bytes()
}

func wide(order binary.AppendByteOrder, text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestText(t *testing.T) {
	const want, windows = "a: é𝄞\nb: 2\n", "\uFEFFa: é𝄞\r\nb: 2\r\n"
	for name, data := range map[string][]byte{
		"plain":        []byte(want),
		"BOM and CRLF": []byte(windows),
		"UTF-16LE":     wide(binary.LittleEndian, windows),
		"UTF-16BE":     wide(binary.BigEndian, windows),
		"gzip":         zipped(t, wide(binary.LittleEndian, windows)),
	} {
		if got, err := Text(name, data, 1<<20); err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestTextRefuses(t *testing.T) {
	large, small := bytes.Repeat([]byte("a"), 1<<20+1), zipped(t, []byte("a: 1\n"))
	for _, c := range []struct {
		data []byte
		want string
	}{
		{large, "limit of 1 MiB"},
		{zipped(t, large), "limit of 1 MiB"},
		{small[:len(small)-3], "gzip data is damaged"},
		{wide(binary.LittleEndian, "a: 1\n"), "line 1 is not text"},
		{wide(binary.BigEndian, "a: 1\n"), "line 1 is not text"},
		{[]byte("\uFEFFa: \xe9\n"), "line 1 is not text"},
		{[]byte("a: 1\nb: \xe9\n"), "line 2 is not text"},
	} {
		_, err := Text("f", c.data, 1<<20)
		if err == nil || !strings.HasPrefix(err.Error(), "f: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
