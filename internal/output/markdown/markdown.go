// Package markdown keeps text that came from a server from being read as markup.
// The text must already be safe for a terminal, so it has no line breaks.
package markdown

import (
	"regexp"
	"strings"
)

// plain matches a word that nothing turns into markup, a link or a mention.
var plain = regexp.MustCompile(`^\(?(~?\d[\d.]*\pL*%?|\pL[\pL\pN']*(-\pL+)*)?(/s)?\)?[.,;:?]?$`)

// Text puts each word that is not plain into a code span.
func Text(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if plain.MatchString(word) && !strings.Contains(word, "~") {
			continue
		}
		// The sentence's own punctuation stays outside.
		end := len(word)
		if end > 1 && strings.ContainsAny(word[end-1:], ".,;:") {
			end--
		}
		words[i] = Code(word[:end]) + word[end:]
	}
	return strings.Join(words, " ")
}

// Code is the text as a code span.
func Code(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}

// Cell escapes markup for a table's cell, where a vertical bar ends even a code span.
func Cell(markup string) string { return strings.ReplaceAll(markup, "|", `\|`) }
