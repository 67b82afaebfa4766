package decode

import (
	"bytes"
	"errors"
	"testing"
)

func TestGunzipNeverCutsOffSilently(t *testing.T) {
	const text = "0123456789"
	packed := zipped(t, []byte(text))
	if got, err := Gunzip(bytes.NewReader(packed), len(text)); err != nil || string(got) != text {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	if got, err := Gunzip(bytes.NewReader(packed), len(text)-1); !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: got %q, %v", got, err)
	}
	if got, err := Gunzip(bytes.NewReader(packed[:len(packed)-1]), len(text)); err == nil {
		t.Errorf("without its trailer: got %q", got)
	}
}
