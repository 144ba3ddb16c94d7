package ui

import (
	"strings"

	"charm.land/bubbles/v2/viewport"
)

// pager shows one page at a time, and scrolls it.
type pager struct {
	// page is nil if none is open.
	page     page
	viewport viewport.Model
}

func newPager() pager { return pager{viewport: viewport.New()} }

// show opens a page at its top. A nil page closes the pager.
func (p *pager) show(page page) {
	p.page = page
	p.viewport.GotoTop()
}

func (p *pager) scroll(by int) { p.viewport.SetYOffset(p.viewport.YOffset() + by) }

// hasMore reports whether a page is open and continues below the screen.
func (p *pager) hasMore() bool { return p.page != nil && !p.viewport.AtBottom() }

func (p *pager) draw(v view) (lines []string) {
	const margin = "  "
	p.viewport.SetWidth(v.width - len(margin))
	p.viewport.SetHeight(v.bodyHeight())
	p.viewport.SetContentLines(p.page.lines(v, v.width-2*len(margin)))
	for line := range strings.Lines(p.viewport.View()) {
		lines = append(lines, margin+strings.TrimSuffix(line, "\n"))
	}
	return lines
}
