package resp

import "bytes"

// Value is a reply, or an element of one.
type Value struct {
	Bytes int
	// Kind is its first byte.
	Kind byte
	// Null is for each of the protocols' nulls, and Empty for an aggregate with no element.
	Null, Empty bool

	// word is how a status or an error begins, as far as that is in capitals.
	word       [20]byte
	wordLength int
	wordEnded  bool
}

// Failed reports whether it is an error.
func (v *Value) Failed() bool { return v.Kind == '-' || v.Kind == '!' }

// Word is such as OK, QUEUED or WRONGTYPE.
func (v *Value) Word() []byte { return v.word[:v.wordLength] }

// Event is what Parse has reached the end of.
type Event int

const (
	Nothing Event = iota
	// Element is one of the reply's own, and not one that is nested deeper.
	Element
	Whole
	// Broken is bytes that are no reply. The parser starts anew with the next that it is given.
	Broken
)

type replyState int

const (
	beforeKind replyState = iota
	inText
	inNumber
	inBulk
)

// Replies parses what a server sends, in RESP2 or RESP3. A push is a reply of the kind '>'.
type Replies struct {
	// These are valid after the event of their name. Index is the element's.
	Whole, Element Value
	Index          int

	state  replyState
	kind   byte
	number number
	// current is the Whole until that has proved to be an aggregate, and then each Element in turn.
	inElements, begun bool
	// owed counts the values, however deep, that the current one still needs.
	owed, elementsLeft, bytesLeft int
	// leads is set during the value that gives the current one its kind, and led from then on.
	leads, led bool
}

// Reset has it expect the start of a reply.
func (p *Replies) Reset() { *p = Replies{} }

// ValueLeft is how many bytes are to come that it would only skip.
func (p *Replies) ValueLeft() int { return p.bytesLeft }

// Gap says that bytes are missing, and reports whether it still knows its place.
func (p *Replies) Gap(missing int) bool {
	if missing >= p.bytesLeft {
		p.Reset()
		return false
	}
	p.bytesLeft -= missing
	p.took(missing)
	return true
}

func (p *Replies) current() *Value {
	if p.inElements {
		return &p.Element
	}
	return &p.Whole
}

func (p *Replies) took(n int) { p.Whole.Bytes, p.Element.Bytes = p.Whole.Bytes+n, p.Element.Bytes+n }

// Parse reads up to the end of one reply, or if asked, of one of its elements. It returns how many bytes it took.
func (p *Replies) Parse(data []byte, elements bool) (used int, event Event) {
	for {
		if p.begun && p.owed == 0 && p.state == beforeKind && p.elementsLeft == 0 {
			p.begun = false
			return used, Whole
		} else if used == len(data) {
			return used, Nothing
		}
		n, outcome := p.step(data[used:])
		used += n
		switch p.took(n); {
		case outcome == broken:
			p.Reset()
			return len(data), Broken
		case outcome == finished && p.owed == 0 && p.inElements && p.led:
			if p.elementsLeft--; elements {
				return used, Element
			}
		}
	}
}

// step is finished at the end of a value's own bytes. An aggregate's elements are values of their own.
func (p *Replies) step(data []byte) (used int, outcome progress) {
	switch p.state {
	case beforeKind:
		return 1, p.beginValue(data[0])
	case inText:
		line, _, ends := bytes.Cut(data, []byte("\n"))
		if p.leads {
			p.current().readWord(line)
		}
		if !ends {
			return len(data), unfinished
		}
		used = len(line) + 1
	case inNumber:
		if used, outcome = p.number.read(data); outcome != finished {
			return used, outcome
		} else if p.open(); p.state == inBulk {
			return used, unfinished
		}
	case inBulk:
		used = min(len(data), p.bytesLeft)
		if p.bytesLeft -= used; p.bytesLeft > 0 {
			return used, unfinished
		}
	}
	p.state = beforeKind
	return used, finished
}

func (p *Replies) beginValue(kind byte) progress {
	switch {
	case !p.begun:
		p.Whole, p.Index, p.begun, p.inElements, p.owed, p.led = Value{}, -1, true, false, 1, false
	case p.owed == 0:
		p.Element, p.Index, p.owed, p.led = Value{}, p.Index+1, 1, false
	}
	// An attribute and all that it holds come before the value that they are about.
	if p.leads = !p.led && p.owed == 1 && kind != '|'; p.leads {
		p.led, p.current().Kind, p.current().Null = true, kind, kind == '_'
	}
	switch p.kind, p.number, p.owed = kind, (number{}), p.owed-1; kind {
	case '+', '-', ':', '_', ',', '#', '(':
		p.state = inText
	case '$', '=', '!', '*', '~', '>', '%', '|':
		p.state = inNumber
	default:
		return broken
	}
	return unfinished
}

// open takes a length or a count.
func (p *Replies) open() {
	n := p.number.value
	if p.kind == '%' || p.kind == '|' {
		n *= 2
	}
	switch {
	case p.number.negative:
		p.current().Null = p.current().Null || p.leads
	case p.kind == '$' || p.kind == '=' || p.kind == '!':
		p.state, p.bytesLeft = inBulk, n+len("\r\n")
	case p.kind == '|':
		p.owed += n + 1
	case p.leads && n > 0 && !p.inElements:
		p.inElements, p.elementsLeft, p.led = true, n, false
	default:
		p.current().Empty = p.current().Empty || p.leads && n == 0
		p.owed += n
	}
}

func (v *Value) readWord(text []byte) {
	for _, b := range text {
		if v.wordEnded = v.wordEnded || b < 'A' || b > 'Z' || v.wordLength == len(v.word); v.wordEnded {
			return
		}
		v.word[v.wordLength] = b
		v.wordLength++
	}
}
