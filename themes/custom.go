package themes

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// customName is the name of the theme that the settings file defines.
const customName = "custom"

// Custom holds the user's own colours, which override those of a built-in theme.
type Custom struct {
	base      string
	overrides palette
}

// Roles lists the names that Custom.Set accepts.
var Roles = []string{"base", "faint", "accent", "selection", "good", "warning", "critical", "heat"}

// colourPattern matches #rrggbb, #rgb, or a number from 0 to 255.
var colourPattern = regexp.MustCompile(`^(#[[:xdigit:]]{6}|#[[:xdigit:]]{3}|1?\d?\d|2[0-4]\d|25[0-5])$`)

// roles returns the palette's single colours by the name of their role.
func (p *palette) roles() map[string]*string {
	return map[string]*string{
		"faint": &p.faint, "accent": &p.accent, "selection": &p.selection,
		"good": &p.good, "warning": &p.warning, "critical": &p.critical,
	}
}

// Set gives a value to one of the Roles. "heat" takes several colours, "base" a theme's name, and the others one colour.
func (c *Custom) Set(role string, values []string) error {
	bad := slices.IndexFunc(values, func(value string) bool { return !colourPattern.MatchString(value) })
	switch {
	case role == "heat" && len(values) < 2:
		return errors.New("use two colours or more, from cool to hot")
	case role != "heat" && len(values) != 1:
		return errors.New("use one value")
	case role == "base":
		c.base = values[0]
		if palettes[c.base].heat == nil {
			return errors.New("choose dark, light or colorblind")
		}
	case bad >= 0:
		return fmt.Errorf(`%.20q is no colour: use "#rrggbb", or a number from 0 to 255`, values[bad])
	case role == "heat":
		c.overrides.heat = values
	default:
		*c.overrides.roles()[role] = values[0]
	}
	return nil
}

// palette returns the base theme's colours with the overrides applied.
func (c *Custom) palette() palette {
	p := palettes[cmp.Or(c.base, "dark")]
	overrides := c.overrides.roles()
	for role, value := range p.roles() {
		*value = cmp.Or(*overrides[role], *value)
	}
	if c.overrides.heat != nil {
		p.heat = c.overrides.heat
	}
	return p
}
