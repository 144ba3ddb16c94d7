package resp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/keyheat/keyheat/internal/testkit/testseed"
)

// requestsIn lists what a stream holds, when it comes in pieces of that size.
func requestsIn(stream []byte, size int) (all []string) {
	var p Requests
	p.Begin()
	for piece := range slices.Chunk(stream, size) {
		for len(piece) > 0 {
			used, whole := p.Parse(piece)
			piece = piece[used:]
			if whole {
				all = append(all, fmt.Sprintf("%s %q %d", p.Command.Name, p.Args[1:], p.Bytes))
			}
		}
		if p.Skipped > 0 || p.state == searching {
			break
		}
	}
	return all
}

func repliesIn(stream []byte, size int) (all []string) {
	var p Replies
	describe := func(v *Value) string {
		return fmt.Sprintf("%c%s%s%d", v.Kind, v.Word(),
			map[bool]string{true: "null"}[v.Null]+map[bool]string{true: "empty"}[v.Empty], v.Bytes)
	}
	for piece := range slices.Chunk(stream, size) {
		for event := Whole; event != Nothing; {
			var used int
			used, event = p.Parse(piece, true)
			switch event {
			case Broken:
				return append(all, "broken")
			case Element:
				all = append(all, fmt.Sprint(p.Index, "=", describe(&p.Element)))
			case Whole:
				all = append(all, describe(&p.Whole))
			}
			piece = piece[used:]
		}
	}
	return all
}

var (
	long     = strings.Repeat("v", 100)
	requests = map[string]string{
		"*2\r\n$3\r\nget\r\n$1\r\na\r\n":                         `GET ["a"] 20`,
		"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$100\r\n" + long + "\r\n":  `SET ["" ""] 127`,
		"*2\r\n$3\r\nGET\r\n$100\r\n" + long + "xx":              `GET ["` + long + `"] 121`,
		"*0\r\n*-1\r\n\r\n \nPING\n":                             `PING [] 5`,
		"*3\r\n$6\r\nobject\r\n$4\r\nfreq\r\n$1\r\n*\r\n":        `OBJECT FREQ ["freq" "*"] 33`,
		"*1\r\n$6\r\nNOSUCH\r\n":                                 `(unknown) [] 16`,
		`mget "a b\x41\n" 'c\'\n' d"e f" ''` + "\r\n":            `MGET ["a bA\n" "c'\\n" "de f" ""] 36`,
		"GET / HTTP/1.1\r\n":                                     ``,
		"*2\r\n$3\r\nGET\r\n:1\r\n":                              ``,
		"*2\r\n$3\r\nGET\r\n$99999999999999999999999\r\nabc\r\n": ``,
	}
	replies = map[string]string{
		"+OK\r\n-WRONGTYPE Operation\r\n:12\r\n":      "+OK5 -WRONGTYPE22 :5",
		"$-1\r\n*-1\r\n_\r\n$0\r\n\r\n*0\r\n%0\r\n":   "$null5 *null5 _null3 $6 *empty4 %empty4",
		"$4\r\n*1\r\n\r\n=5\r\ntxt:a\r\n!1\r\nE\r\n":  "$10 =11 !7",
		"*3\r\n$1\r\na\r\n$-1\r\n*2\r\n_\r\n*0\r\n":   "0=$7 1=$null5 2=*11 *27",
		"%1\r\n+a\r\n~1\r\n,1.5\r\n#t\r\n":            "0=+4 1=~10 %18 #4",
		"|1\r\n+ttl\r\n*1\r\n:1\r\n*1\r\n|0\r\n_\r\n": "0=_null7 *29",
		">2\r\n+a\r\n(1\r\n+QUEUED\r\n":               "0=+4 1=(4 >12 +QUEUED9",
		"half of a value\r\n":                         "broken",
	}
)

func TestStreamsReadTheSameInPiecesOfAnySize(t *testing.T) {
	for _, size := range []int{1, 2, 3, 7, 1000} {
		for stream, want := range requests {
			if got := strings.Join(requestsIn([]byte(stream), size), ", "); got != want {
				t.Errorf("%q in pieces of %d gave %s, want %s", stream, size, got, want)
			}
		}
		for stream, want := range replies {
			if got := strings.Join(repliesIn([]byte(stream), size), " "); got != want {
				t.Errorf("%q in pieces of %d gave %s, want %s", stream, size, got, want)
			}
		}
	}
}

func TestOnlyAWellFormedKnownCommandIsAStart(t *testing.T) {
	for data, want := range map[string]int{
		"*2\r\n$3\r\nGET\r\n": 0, "lue\r\n*1\r\n$4\r\nping\r\n": 5, "get a\r\n": 0,
		"x*2\r\n$3\r\nGET\r\n": -1, "*2\r\n$3\r\nABC\r\n": -1, "*2\r\n$3\r\nGE": -1, "some words\r\n": -1, "": -1,
	} {
		if got := Start([]byte(data)); got != want {
			t.Errorf("%q starts at %d, want %d", data, got, want)
		}
	}
}

func TestValuesAndPasswordsAreNotKept(t *testing.T) {
	var p Requests
	p.Begin()
	p.Parse([]byte("*2\r\n$4\r\nAUTH\r\n$6\r\nsecret\r\n"))
	p.Parse([]byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\n"))
	for range 100 {
		p.Parse([]byte(strings.Repeat("value", 10_000)))
	}
	if held := string(p.text[:cap(p.text)]); strings.Contains(held, "secret") ||
		strings.Contains(held, "value") || len(held) > maxReusedText {
		t.Errorf("it holds %.100q", held)
	}
	p.Gap(495_000_000)
	if _, whole := p.Parse([]byte("\r\n")); !whole || p.Bytes != 500_000_034 || p.Skipped > 0 {
		t.Errorf("a gap in the value left %+v", p.Request)
	}
}

func TestEveryKeyOfAnyCommandIsKept(t *testing.T) {
	testseed.Check(t, func(t *rapid.T) {
		args := strings.Fields(rapid.SampledFrom([]string{
			"MSET K V K V", "EVAL V 2 K K V", "XREAD COUNT 1 STREAMS K K 0 0", "ZUNIONSTORE K 1 K",
			"OBJECT FREQ K", "SORT K STORE K", "LMOVE K K LEFT LEFT", "BLPOP K K 0",
		}).Draw(t, "command"))
		stream := fmt.Sprintf("*%d\r\n", len(args))
		key := strings.Repeat("k", rapid.IntRange(1, 300).Draw(t, "length"))
		keys := 0
		for _, arg := range args {
			if arg == "K" {
				arg = key
				keys++
			}
			stream += fmt.Sprintf("$%d\r\n%s\r\n", len(arg), arg)
		}
		if got := requestsIn([]byte(stream), rapid.IntRange(1, 50).Draw(t, "size")); len(got) != 1 ||
			strings.Count(got[0], `"`+key+`"`) != keys {
			t.Fatalf("%v gave %s", args, got)
		}
	})
}

func FuzzStreams(f *testing.F) {
	for _, streams := range []map[string]string{requests, replies} {
		for stream := range streams {
			f.Add([]byte(stream), uint8(2))
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, pieces := requestsIn(stream, len(stream)+1), requestsIn(stream, int(size)+1)
		// Where the parser resynchronises depends on how the stream was cut.
		if first := requestsIn(stream, 1); len(pieces) < len(first) || len(whole) < len(first) ||
			!slices.Equal(pieces[:len(first)], first) || !slices.Equal(whole[:len(first)], first) {
			t.Errorf("the requests are %q by the byte, %q in pieces and %q at once", first, pieces, whole)
		}
		if whole, pieces := repliesIn(stream, len(stream)+1), repliesIn(stream, int(size)+1); !slices.Equal(whole, pieces) {
			t.Errorf("the replies are %q in pieces, and %q at once", pieces, whole)
		}
	})
}
