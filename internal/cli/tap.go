package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/sources/tap"
)

const defaultTapMode = "600"

// tapFlags say where applications report their counts.
type tapFlags struct {
	where, token, cert, key, mode, prefix string
	// given is set if --tap is on the command line, and not only in the settings.
	given *bool
}

func (f *tapFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.where, "tap", "", "take applications' counts at `WHERE`: unix://PATH, tcp://HOST:PORT or pubsub")
	f.given = &flags.Lookup("tap").Changed
	flags.StringVar(&f.token, "tap-token", "", "`SECRET` that applications must give, or set KEYHEAT_TAP_TOKEN")
	flags.StringVar(&f.cert, "tap-cert", "", "certificate `FILE` with which a TCP tap speaks TLS")
	flags.StringVar(&f.key, "tap-key", "", "that certificate's private key `FILE`")
	flags.StringVar(&f.mode, "tap-mode", defaultTapMode, "permissions of the tap's unix socket, in `OCTAL`")
}

func (f *tapFlags) resolve() (options tap.Options, err error) {
	options = tap.Options{
		PubSub: f.where == "pubsub", Prefix: rule.Prefix(f.prefix), Token: cmp.Or(f.token, os.Getenv("KEYHEAT_TAP_TOKEN")),
	}
	if err := options.Prefix.Check(); err != nil {
		return options, fmt.Errorf("--prefix: %w", err)
	}
	mode, err := strconv.ParseUint(cmp.Or(f.mode, defaultTapMode), 8, 9)
	if err != nil {
		return options, fmt.Errorf("--tap-mode %q: write permissions in octal, such as 660", f.mode)
	}
	options.Mode = fs.FileMode(mode)
	if f.where != "" && !options.PubSub {
		options.Address, err = tapline.ParseAddress(f.where)
		if err != nil {
			return options, fmt.Errorf("--tap %q: %w, or pubsub", f.where, err)
		}
	}
	switch secure := f.cert != "" || f.key != ""; {
	case secure && options.Address.Network != "tcp":
		return options, errors.New("--tap-cert and --tap-key are for a tap over TCP: add --tap tls://HOST:PORT")
	case options.Address.TLS && !secure:
		return options, errors.New("--tap tls:// needs a certificate: add --tap-cert and --tap-key")
	case secure:
		pair, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return options, fmt.Errorf("--tap-cert and --tap-key must be a matching pair in PEM form: %w", err)
		}
		options.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return options, nil
}
