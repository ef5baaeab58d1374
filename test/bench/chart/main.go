// Command chart draws the figures of a benchmark run, read from standard input, as SVG.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/test/bench"
)

const (
	width, margin    = 760, 20
	barsLeft, barsTo = 290, 690
	rowHeight        = 22
)

const style = `<style>text{font:13px system-ui,sans-serif;fill:#1f2933}.title{font-weight:600;font-size:14px}.name{text-anchor:end}` +
	`.note{fill:#616e7c;font-weight:400;font-size:12px}.bar{fill:#1f6feb}.baseline{fill:#9aa5b1}.missed{fill:#cf222e}` +
	`line{stroke:#1f2933;stroke-width:2}</style><rect width="100%" height="100%" rx="8" fill="#fff"/>`

func main() {
	panels, err := read(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	var body strings.Builder
	y := margin
	for _, panel := range panels {
		y = draw(&body, panel, y) + margin
	}
	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n%s\n%s", width, y+margin, style, &body)
	fmt.Printf(`<text class="note" x="%d" y="%d">Against a simulated instance and an embedded broker. A black mark is the target.</text>`+"\n</svg>\n", margin, y+4)
}

// read groups the figures by panel, in the order of the run.
func read(r io.Reader) (panels [][]bench.Figure, err error) {
	for decoder := json.NewDecoder(r); decoder.More(); {
		var f bench.Figure
		if err := decoder.Decode(&f); err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(panels, func(p []bench.Figure) bool { return p[0].Panel == f.Panel }); at >= 0 {
			panels[at] = append(panels[at], f)
		} else if f.Panel != "" {
			panels = append(panels, []bench.Figure{f})
		}
	}
	if len(panels) == 0 {
		return nil, errors.New("there are no figures to draw; run make bench first")
	}
	return panels, nil
}

// draw writes a panel whose top is at y, and returns its bottom.
func draw(w *strings.Builder, panel []bench.Figure, y int) int {
	var most float64
	for _, f := range panel {
		most = max(most, f.Value, f.AtLeast, f.AtMost)
	}
	x := func(value float64) int { return barsLeft + int(value/most*(barsTo-barsLeft)) }
	fmt.Fprintf(w, `<text class="title" x="%d" y="%d">%s <tspan class="note">%s</tspan></text>`+"\n",
		margin, y+12, html.EscapeString(panel[0].Panel), html.EscapeString(panel[0].Unit))
	for _, f := range panel {
		y += rowHeight
		class := "bar"
		if f.Missed() {
			class = "missed"
		} else if strings.HasSuffix(f.Name, "baseline") {
			class = "baseline"
		}
		fmt.Fprintf(w, `<text class="name" x="%d" y="%d">%s</text>`, barsLeft-8, y+13, html.EscapeString(f.Name))
		fmt.Fprintf(w, `<rect class="%s" x="%d" y="%d" width="%d" height="16" rx="2"/>`, class, barsLeft, y, x(f.Value)-barsLeft)
		target := max(f.AtLeast, f.AtMost)
		if target > 0 {
			fmt.Fprintf(w, `<line x1="%[1]d" x2="%[1]d" y1="%d" y2="%d"/>`, x(target), y-2, y+18)
		}
		fmt.Fprintf(w, `<text x="%d" y="%d">%s</text>`+"\n", x(max(f.Value, target))+6, y+13, f.Rounded())
	}
	return y + rowHeight
}
