package hotkeys

import (
	"strconv"
	"strings"
	"testing"
)

// reply makes nested arrays of words, as go-redis returns them. ( and ) begin and end one.
func reply(words []string) (list []any, rest []string) {
	for len(words) > 0 {
		word := words[0]
		var item any = word
		words = words[1:]
		if word == ")" {
			break
		} else if word == "(" {
			item, words = reply(words)
		} else if number, err := strconv.ParseInt(word, 10, 64); err == nil {
			item = number
		}
		list = append(list, item)
	}
	return list, words
}

func FuzzReplies(f *testing.F) {
	f.Add("( tracking-active 0 sample-ratio 3 collection-duration-ms 20 total-net-bytes 9 by-cpu-time-us ( a 5 b ) by-net-bytes ( a 9 ) )", "")
	f.Add(
		"( key a db 0 qps 9 ) ( key ( ) ) ( key b qps -1 ) ( key c ) 7",
		"hotkeys_last_window_samples:NaN\r\nhotkeys_last_window_duration_ms:1",
	)
	f.Fuzz(func(t *testing.T, text, section string) {
		entries, _ := reply(strings.Fields(text))
		keys := parseWindow(section).ranking(entries, 1000).Keys
		if r := parseReport(entries); r != nil {
			keys = append(keys, r.ranking().Keys...)
		}
		for _, ranked := range keys {
			if !strings.Contains(text, ranked.Key) {
				t.Errorf("%q is not in the reply", ranked.Key)
			}
		}
	})
}
