// Package keylist reads a list of keys, as it is typed by hand or saved by a spreadsheet.
package keylist

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keyheat/keyheat/internal/base/escape"
)

const (
	maxKeys     = 10_000
	maxKeyBytes = 4096
	maxBytes    = 32 << 20
	// A title and some empty rows may come before a header.
	headerWithin = 20
)

// List is the keys in their order, each once.
type List struct {
	Keys []string
	// Unusable has a sentence on each line that gave no key.
	Unusable []string
	seen     map[string]bool
}

var keyHeader = regexp.MustCompile(`(?i)^((redis|cache|hot)[ _-]?)?keys?([ _-]?names?)?$`)

// Read takes one key a line, or one column of a table. The column is a header
// or a number from 1; without it, a table needs a column that is headed "key".
func Read(from io.Reader, name, column string) (*List, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(from, textunicode.BOMOverride(transform.Nop)), maxBytes+1))
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	switch {
	case err != nil:
		return nil, err
	case len(raw) > maxBytes:
		return nil, fmt.Errorf("it has over %d MiB: keep only the column of keys", maxBytes>>20)
	case strings.HasPrefix(text, "PK\x03\x04"):
		return nil, errors.New("it is a workbook or an archive: save it as CSV")
	}
	l := &List{seen: map[string]bool{}}
	isTable := column != "" || slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(name)))
	if t, found := findHeader(text, column); found && (isTable || t.hasColumns(text)) {
		l.readTable(text, t)
	} else if isTable {
		t, err = tableByPosition(text, column)
		if err != nil {
			return nil, err
		}
		l.readTable(text, t)
	} else {
		l.readLines(text)
	}
	switch {
	case len(l.Keys) > maxKeys:
		return nil, fmt.Errorf("it has %d keys, and the most is %d: list the hottest", len(l.Keys), maxKeys)
	case len(l.Keys) == 0 && len(l.Unusable) > 0:
		return nil, fmt.Errorf("it has no key that can be used: %s", l.Unusable[0])
	case len(l.Keys) == 0:
		return nil, errors.New("it has no keys")
	}
	return l, nil
}

func isComment(line string) bool { return strings.HasPrefix(line, "# ") }

func (l *List) readLines(text string) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line == "#" || isComment(line):
		case len(l.Keys)+len(l.Unusable) == 0 && keyHeader.MatchString(line):
			l.reject(i+1, "it looks like a header: put it in double quotes if it is a key")
		case line[0] != '"':
			l.addText(i+1, line)
		default:
			if key, err := escape.Unquote(line); err != nil {
				l.reject(i+1, err.Error())
			} else {
				l.add(i+1, key)
			}
		}
	}
}

// table says where a table's keys are.
type table struct {
	separator rune
	// column counts from 0.
	column int
	// headerLine is the header's line, counting from 1, or 0 if there is none.
	headerLine int
}

// hasColumns reports whether the header and the row after it have several cells. That tells a table from a plain list
// in which a key happens to look like a header.
func (t table) hasColumns(text string) (wide bool) {
	eachRow(text, t.separator, func(line int, cells []string) bool {
		if line >= t.headerLine {
			wide = len(cells) > 1
		}
		return line < t.headerLine || line == t.headerLine && wide
	})
	return wide
}

var separators = []rune{'\t', ';', ',', '|'}

// eachRow visits the rows that are neither empty nor comments.
func eachRow(text string, separator rune, visit func(line int, cells []string) (more bool)) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = separator != '\t'
	for {
		cells, err := reader.Read()
		if err != nil {
			return // with lazy quotes, only the end is an error
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if line, _ := reader.FieldPos(0); strings.Join(cells, "") != "" && !isComment(cells[0]) && !visit(line, cells) {
			return
		}
	}
}

// findHeader looks for the named column's header, or else a usual one, under whichever separator gives the widest row.
func findHeader(text, column string) (best table, found bool) {
	isHeader := keyHeader.MatchString
	if _, err := strconv.Atoi(column); err != nil && column != "" {
		isHeader = func(cell string) bool { return strings.EqualFold(cell, strings.TrimSpace(column)) }
	} else if err == nil {
		return best, false
	}
	widest := 0
	for _, separator := range separators {
		eachRow(text, separator, func(line int, cells []string) bool {
			at := slices.IndexFunc(cells, isHeader)
			if at >= 0 && len(cells) > widest {
				best = table{separator, at, line}
				widest = len(cells)
			}
			return at < 0 && line < headerWithin
		})
	}
	return best, widest > 0
}

// tableByPosition lays out a table whose key column is given by number, or is its only column.
func tableByPosition(text, column string) (t table, err error) {
	number, notNumber := strconv.Atoi(column)
	if column != "" && (notNumber != nil || number < 1) {
		return t, fmt.Errorf("no column is headed %.40q: give --column a header, or a number from 1", column)
	}
	widest := 0
	for _, separator := range separators {
		eachRow(text, separator, func(line int, cells []string) bool {
			filled := len(slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" }))
			if filled > widest || filled == widest && len(cells) > filled {
				t = table{separator: separator, column: max(number-1, 0)}
				widest = filled
			}
			return line < headerWithin
		})
	}
	if column == "" && widest > 1 {
		return t, fmt.Errorf(`it has %d columns, and none is headed "key": choose one with --column`, widest)
	}
	eachRow(text, t.separator, func(line int, cells []string) bool {
		if t.column < len(cells) && keyHeader.MatchString(cells[t.column]) {
			t.headerLine = line
		}
		return t.headerLine == 0 && line < headerWithin
	})
	return t, nil
}

func (l *List) readTable(text string, t table) {
	// Above a single column, a title cannot be told from a key.
	dropsTitles := t.hasColumns(text)
	eachRow(text, t.separator, func(line int, cells []string) bool {
		switch {
		case line < t.headerLine && !dropsTitles:
			l.reject(line, fmt.Sprintf("it is above the header, which is on line %d", t.headerLine))
		case line <= t.headerLine:
		case t.column >= len(cells) || cells[t.column] == "":
			l.reject(line, "its key is empty")
		default:
			l.addText(line, cells[t.column])
		}
		return true
	})
}

func (l *List) addText(line int, key string) {
	switch {
	case !utf8.ValidString(key):
		l.reject(line, "it is not UTF-8: save the file as that")
	case strings.Contains(key, "\n"):
		l.reject(line, "its key runs over several lines, which are all left out: look for an unclosed quote")
	case strings.ContainsFunc(key, unicode.IsControl):
		l.reject(line, "it has a tab or another control character: choose a column with --column, or quote the key")
	default:
		l.add(line, key)
	}
}

func (l *List) add(line int, key string) {
	if len(key) > maxKeyBytes {
		l.reject(line, fmt.Sprintf("its key has over %d bytes", maxKeyBytes))
	} else if !l.seen[key] {
		l.Keys = append(l.Keys, key)
		l.seen[key] = true
	}
}

func (l *List) reject(line int, why string) {
	if len(l.Unusable) < maxKeys {
		l.Unusable = append(l.Unusable, fmt.Sprintf("line %d: %s", line, why))
	}
}
