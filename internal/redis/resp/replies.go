package resp

import "bytes"

// Value is a reply, or an element of one.
type Value struct {
	Bytes int
	// Kind is its first byte.
	Kind byte
	// Null is set for any of RESP2's and RESP3's nulls, and Empty for an aggregate with no elements.
	Null, Empty bool

	// word holds the capital letters that a status or an error begins with.
	word       [20]byte
	wordLength int
	wordEnded  bool
}

// Failed reports whether the value is an error reply.
func (v *Value) Failed() bool { return v.Kind == '-' || v.Kind == '!' }

// Word returns the first word of a status or an error, such as OK, QUEUED or WRONGTYPE.
func (v *Value) Word() []byte { return v.word[:v.wordLength] }

// Event says why Parse returned.
type Event int

const (
	// Nothing means that the data ran out before a reply ended.
	Nothing Event = iota
	// Element is the end of one of the reply's top-level elements.
	Element
	// Whole is the end of a reply.
	Whole
	// Broken means that the bytes are not a reply. The parser starts anew with the next that it is given.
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
	// Whole and Element are valid after the event of the same name. Index is the element's position in the reply.
	Whole, Element Value
	Index          int

	state  replyState
	kind   byte
	number number
	// begun is set from a reply's first byte to its last.
	begun bool
	// inElements is set once the reply has proved to be an aggregate. The current value is then Element, not Whole.
	inElements bool
	// valuesLeft counts the values, at any depth, that the current value still needs.
	valuesLeft int
	// elementsLeft counts the reply's top-level elements to come, and bytesLeft the rest of a bulk string.
	elementsLeft, bytesLeft int
	// inOwnHeader is set while reading the current value's own header or text, as opposed to a nested value or an attribute.
	inOwnHeader bool
	// hasKind is set once the current value's kind is known.
	hasKind bool
}

// Reset makes the parser expect the start of a reply.
func (p *Replies) Reset() { *p = Replies{} }

// ValueLeft returns how many bytes of a bulk string are still to come. The parser would only skip them.
func (p *Replies) ValueLeft() int { return p.bytesLeft }

// Gap tells the parser that bytes are missing, and reports whether it is still in step with the stream.
func (p *Replies) Gap(missing int) bool {
	if missing >= p.bytesLeft {
		p.Reset()
		return false
	}
	p.bytesLeft -= missing
	p.addBytes(missing)
	return true
}

func (p *Replies) current() *Value {
	if p.inElements {
		return &p.Element
	}
	return &p.Whole
}

func (p *Replies) addBytes(n int) {
	p.Whole.Bytes += n
	p.Element.Bytes += n
}

// Parse reads up to the end of one reply or, if elements is set, of one of its elements. It returns how many bytes it consumed.
func (p *Replies) Parse(data []byte, elements bool) (used int, event Event) {
	for {
		if p.begun && p.valuesLeft == 0 && p.state == beforeKind && p.elementsLeft == 0 {
			p.begun = false
			return used, Whole
		} else if used == len(data) {
			return used, Nothing
		}
		n, outcome := p.step(data[used:])
		used += n
		p.addBytes(n)
		switch {
		case outcome == broken:
			p.Reset()
			return len(data), Broken
		case outcome == finished && p.valuesLeft == 0 && p.inElements && p.hasKind:
			p.elementsLeft--
			if elements {
				return used, Element
			}
		}
	}
}

// step parses some bytes. Its outcome is finished at the end of a value's own bytes, which for an aggregate is its header.
func (p *Replies) step(data []byte) (used int, outcome progress) {
	switch p.state {
	case beforeKind:
		return 1, p.beginValue(data[0])
	case inText:
		line, _, ends := bytes.Cut(data, []byte("\n"))
		if p.inOwnHeader {
			p.current().readWord(line)
		}
		if !ends {
			return len(data), unfinished
		}
		used = len(line) + 1
	case inNumber:
		used, outcome = p.number.read(data)
		if outcome != finished {
			return used, outcome
		}
		p.applyNumber()
		if p.state == inBulk {
			return used, unfinished
		}
	case inBulk:
		used = min(len(data), p.bytesLeft)
		p.bytesLeft -= used
		if p.bytesLeft > 0 {
			return used, unfinished
		}
	}
	p.state = beforeKind
	return used, finished
}

func (p *Replies) beginValue(kind byte) progress {
	switch {
	case !p.begun:
		p.Whole = Value{}
		p.Index = -1
		p.begun = true
		p.inElements = false
		p.valuesLeft = 1
		p.hasKind = false
	case p.valuesLeft == 0:
		p.Element = Value{}
		p.Index++
		p.valuesLeft = 1
		p.hasKind = false
	}
	// An attribute and all that it holds come before the value that they are about.
	p.inOwnHeader = !p.hasKind && p.valuesLeft == 1 && kind != '|'
	if p.inOwnHeader {
		p.hasKind = true
		current := p.current()
		current.Kind = kind
		current.Null = kind == '_'
	}
	p.kind = kind
	p.number = number{}
	p.valuesLeft--
	switch kind {
	case '+', '-', ':', '_', ',', '#', '(':
		p.state = inText
	case '$', '=', '!', '*', '~', '>', '%', '|':
		p.state = inNumber
	default:
		return broken
	}
	return unfinished
}

// applyNumber acts on the length of a bulk string, or the count of an aggregate, that has just been read.
func (p *Replies) applyNumber() {
	n := p.number.value
	if p.kind == '%' || p.kind == '|' {
		n *= 2
	}
	switch {
	case p.number.negative:
		p.current().Null = p.current().Null || p.inOwnHeader
	case p.kind == '$' || p.kind == '=' || p.kind == '!':
		p.state = inBulk
		p.bytesLeft = n + len("\r\n")
	case p.kind == '|':
		p.valuesLeft += n + 1
	case p.inOwnHeader && n > 0 && !p.inElements:
		p.inElements = true
		p.elementsLeft = n
		p.hasKind = false
	default:
		p.current().Empty = p.current().Empty || p.inOwnHeader && n == 0
		p.valuesLeft += n
	}
}

func (v *Value) readWord(text []byte) {
	for _, b := range text {
		v.wordEnded = v.wordEnded || b < 'A' || b > 'Z' || v.wordLength == len(v.word)
		if v.wordEnded {
			return
		}
		v.word[v.wordLength] = b
		v.wordLength++
	}
}
