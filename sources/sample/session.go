package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	clientName = "keyheat-sample"
	channel    = "keyheat:sample"
)

// MonitorFeature is what a burst cannot do without.
var MonitorFeature = link.Feature{Command: "MONITOR", Effect: "keys cannot be sampled", ACL: "+monitor"}

var (
	waitFeature      = link.Feature{Command: "WAIT", Effect: "the server cannot end a burst by itself", ACL: "+wait"}
	subscribeFeature = link.Feature{Command: "SUBSCRIBE", Effect: "no buffer limit backs a burst up", ACL: "+subscribe &keyheat:*"}
	resetFeature     = link.Feature{Command: "RESET", Effect: "every burst needs a new connection", ACL: "+reset"}
	helloFeature     = link.Feature{Command: "HELLO", Effect: "no buffer limit backs a burst up", ACL: "+hello"}
)

// guards is what a node was seen to permit. Each is tried before any MONITOR,
// as keyheat may be frozen by the time a refusal arrives.
type guards struct {
	// timed: WAIT holds the rest of the pipeline back, which then ends the burst.
	timed bool
	// subscribed: the server drops a subscriber whose backlog passes a limit.
	subscribed bool
	// resp3 is needed for a subscriber to send anything else.
	resp3 bool
	// reset ends a burst and keeps the connection. Otherwise QUIT ends it.
	reset bool
}

// session is a connection that is ready for a burst.
type session struct {
	link *link.Link
	conn *conn
	guards
	stopClosing func() bool
}

// openSession connects. If known is nil, it finds out what the node permits.
func openSession(ctx context.Context, l *link.Link, replica bool, known *guards) (*session, error) {
	socket, err := l.Dial(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{link: l, conn: newConn(socket)}
	s.stopClosing = context.AfterFunc(ctx, func() { _ = socket.Close() })
	if known == nil {
		err = s.findGuards(replica)
	} else {
		s.guards = *known
		err = s.exchange(s.arming()...)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	s.stopClosing()
	_ = s.conn.socket.Close()
}

func (s *session) findGuards(replica bool) (failure error) {
	// try reports whether the feature works, and keeps any error but its denial.
	try := func(f link.Feature, cmd command) bool {
		if failure != nil {
			return false
		}
		err := s.exchange(cmd)
		if words, _ := target.Refusal(err); f == helloFeature && strings.HasPrefix(words, "NOAUTH") {
			// Valkey does not tell a stranger which commands it lacks.
			err = refusal("ERR unknown command")
		}
		// Redis 8.8 refuses SUBSCRIBE while it is out of memory. The other guard may do.
		if words, _ := target.Refusal(err); !target.Forbidden(err) && !strings.HasPrefix(words, "OOM") {
			failure = err
		}
		return s.link.Note(f, err)
	}
	logIn := func() {
		if failure == nil {
			failure = s.exchange(s.arming()...)
		}
	}
	if s.resp3 = try(helloFeature, s.hello()); !s.resp3 {
		logIn()
	}
	s.timed = !replica && try(waitFeature, command{"WAIT", "0", "1"})
	if s.reset = try(resetFeature, command{"RESET"}); s.reset {
		logIn()
	}
	s.subscribed = s.resp3 && try(subscribeFeature, command{"SUBSCRIBE", channel})
	return failure
}

func (s *session) hello() command {
	hello := command{"HELLO", "3", "SETNAME", clientName}
	if login := s.link.Target.CurrentLogin(); login != (target.Login{}) {
		hello = append(hello, "AUTH", cmp.Or(login.User, "default"), login.Password)
	}
	return hello
}

// arming is what readies a new connection, or one that RESET has wiped.
func (s *session) arming() (cmds []command) {
	if login := s.link.Target.CurrentLogin(); s.resp3 {
		cmds = append(cmds, s.hello())
	} else if login != (target.Login{}) {
		cmds = append(cmds, command{"AUTH", cmp.Or(login.User, "default"), login.Password})
	}
	if s.subscribed {
		cmds = append(cmds, command{"SUBSCRIBE", channel})
	}
	return cmds
}

// exchange sends the commands and returns the first error among their replies.
func (s *session) exchange(cmds ...command) error {
	if len(cmds) == 0 {
		return nil
	}
	defer s.charge()
	s.count(cmds)
	return s.conn.roundTrip(cmds...)
}

func (s *session) count(cmds []command) {
	for _, cmd := range cmds {
		s.link.CountCall(cmd[0])
	}
}

func (s *session) charge() {
	s.link.ChargeExchange(s.conn.accepted, 0)
	s.conn.accepted = 0
}

// burst passes the feed to onLine for the given time. After an error, or
// without reset, the session is spent.
func (s *session) burst(length time.Duration, onLine func(text []byte, cut int)) error {
	end := command{"QUIT"}
	if s.reset {
		end = command{"RESET"}
	}
	begin, after := []command{{"MONITOR"}}, []command{end}
	if s.timed {
		// No server has 999 replicas, so WAIT lasts its whole timeout.
		begin = append(begin, command{"WAIT", "999", strconv.FormatInt(length.Milliseconds(), 10)}, end)
		after = nil
		// An idle server notices the timeout only when something wakes it.
		length += time.Millisecond
	}
	if s.reset {
		after = append(after, s.arming()...)
	}

	// The server wakes twice.
	defer s.charge()
	s.charge()
	s.count(slices.Concat(begin, after))
	s.conn.onLine = onLine
	if err := s.conn.send(begin...); err != nil {
		return err
	}
	time.Sleep(length)
	if err := s.conn.send(after...); err != nil {
		return err
	}
	monitorErr := s.conn.reply()
	if !s.link.Note(MonitorFeature, monitorErr) && !target.Forbidden(monitorErr) {
		return monitorErr
	}
	// Reading on after a denial keeps the count of keyheat's own commands right.
	return errors.Join(monitorErr, s.conn.replies(len(begin)+len(after)-1))
}
