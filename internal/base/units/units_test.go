package units

import (
	"math"
	"testing"
)

func TestFiguresAtTheirEdges(t *testing.T) {
	for _, c := range []struct {
		write func(float64) string
		want  map[float64]string
	}{
		{Count[float64], map[float64]string{
			0: "0", 0.2: "<1", 999.4: "999", 999.6: "1.0k", 83_800: "83.8k", 999_960: "1.00M", 2e8: "200M",
		}},
		{Bytes[float64], map[float64]string{612: "612B", 999.6: "1.0kB", 9960: "10kB", 61e6: "61MB"}},
		{Bandwidth[float64], map[float64]string{4.2e6: "4.2MB/s"}},
		{Percent[float64], map[float64]string{0: "0%", 0.0001: "<0.1%", 0.004: "0.4%", 0.0096: "1%", 1: "100%"}},
		{FinePercent[float64], map[float64]string{0.004: "0.4%", 0.0104: "1.0%", 0.25: "25%"}},
		{Margin[float64], map[float64]string{0: "0.1%", 0.09: "9%", 3: ">99%"}},
		{Times[float64], map[float64]string{5.5: "5.5x", 40: "40x", 500: ">99x"}},
		{Millis[float64], map[float64]string{0.2: "0.2ms", 999.6: "1.0s", 41e3: "41s", 720e3: "12m", 18e6: "5h", 259e6: "3d"}},
	} {
		for figure, want := range c.want {
			if got := c.write(figure); got != want {
				t.Errorf("%v is written %s, want %s", figure, got, want)
			}
		}
		if got := c.write(math.NaN()); got != Unknown {
			t.Errorf("an unknown figure is written %s", got)
		}
	}
}
