// Picture runs the demo on an emulated terminal, and saves its screen during the flash sale as SVG.
package main

import (
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

const columns, rows = 100, 24

func main() {
	svg, err := capture(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], []byte(svg), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func capture(keyheat string) (svg string, err error) {
	demo := exec.Command(keyheat, "demo", "--theme", "dark", "--bell=false")
	demo.Env = append(os.Environ(), "TERM=xterm-256color", "COLORTERM=truecolor", "LC_ALL=C.UTF-8", "NO_COLOR=")
	terminal, err := pty.StartWithSize(demo, &pty.Winsize{Cols: columns, Rows: rows})
	if err != nil {
		return "", err
	}
	screen := vt.NewEmulator(columns, rows)
	go func() { _, _ = io.Copy(terminal, screen) }()
	var sale time.Time
	for buffer, began := make([]byte, 64<<10), time.Now(); ; {
		n, err := terminal.Read(buffer)
		if err != nil {
			break
		}
		_, _ = screen.Write(buffer[:n])
		if sale.IsZero() && strings.Contains(screen.String(), "HOT  product") {
			sale = time.Now()
		}
		// By then the trends show the calm and the sale side by side.
		if svg == "" && !sale.IsZero() && time.Since(sale) > 6*time.Second {
			svg = draw(screen)
		}
		if svg != "" || time.Since(began) > time.Minute {
			_ = demo.Process.Signal(os.Interrupt)
		}
	}
	if err := demo.Wait(); svg == "" {
		return "", errors.Join(errors.New("the demo showed no hot key:\n"+screen.String()), err)
	}
	return svg, nil
}
