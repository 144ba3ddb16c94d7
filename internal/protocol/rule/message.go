package rule

import "encoding/json"

// Message is what is published on the control channel. Besides V, exactly one field is set.
type Message struct {
	V int `json:"v"`
	// Rule is the whole rule, since a server that is out of memory can publish it but not store it.
	Rule       json.RawMessage `json:"rule,omitempty"`
	Changed    *Changed        `json:"changed,omitempty"`
	Invite     *Invite         `json:"invite,omitempty"`
	StatusPoll *StatusPoll     `json:"roll_call,omitempty"`
}

// Changed says that a key was written.
type Changed struct {
	DB  int    `json:"db"`
	Key []byte `json:"key_base64"`
	// By names the writer, so that it can ignore its own message.
	By string `json:"by,omitempty"`
	// Paced is set if the writer takes turns with the others. Each such message puts their next turn off.
	Paced bool `json:"paced,omitempty"`
}

// Invite asks for tap lines on the tap channel, for a short while.
type Invite struct {
	ForMs    int64 `json:"for_ms"`
	EveryMs  int64 `json:"every_ms"`
	MaxBytes int   `json:"max_bytes"`
}

// StatusPoll asks for one tap line without counts, at a random moment within WithinMs.
type StatusPoll struct {
	WithinMs int64 `json:"within_ms"`
}

// Encode returns the message as it is published.
func (m Message) Encode() []byte {
	m.V = Version
	text, _ := json.Marshal(m) // fails only for a Rule that is not JSON
	return text
}
