package markdown

import "testing"

func TestOnlyPlainWordsStayOutsideCodeSpans(t *testing.T) {
	for text, want := range map[string]string{
		"It is 82% of them, at 36.0k ops/s (read-hot).": "It is 82% of them, at 36.0k ops/s (read-hot).",
		"product:1001 is hot on :7001.":                 "`product:1001` is hot on `:7001`.",
		"*bold* _it_ ~~no~~ # <b>":                      "`*bold*` `_it_` `~~no~~` `#` `<b>`",
		"[x](http://a.test) www.a.test @here #12":       "`[x](http://a.test)` `www.a.test` `@here` `#12`",
		"a`b ``c":  "`` a`b `` ``` ``c ```",
		`&amp; a\`: "`&amp`; `a\\`",
	} {
		if got := Text(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
	if got, want := Cell(Code("a|b")), "`a\\|b`"; got != want {
		t.Errorf("the cell is %s, want %s", got, want)
	}
}
