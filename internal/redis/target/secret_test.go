package target

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPasswordFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	for text, want := range map[string]string{
		"sécret": "sécret", "secret\n": "secret", "\ufeffsecret\r\n": "secret", "\nsecret\n  \n\n": "secret",
		" two words \n": " two words ",
		"":              "", " \n": "", "user\nsecret\n": "",
	} {
		_ = os.WriteFile(path, []byte(text), 0o600)
		if got, err := readPassword(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}
