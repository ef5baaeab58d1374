package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/status/version"
)

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	b.Version, b.Commit = version.Info()
	return b
}

func (b build) String() string {
	return fmt.Sprintf("%s (commit %s, %s, %s)", b.Version, b.Commit, b.Go, b.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "version",
		Short: "Show which build this is",
		Args:  arguments,
		RunE: func(*cobra.Command, []string) error {
			return a.report(thisBuild(), func(w io.Writer) error {
				_, err := fmt.Fprintln(w, "nowstream", thisBuild())
				return err
			})
		},
	})
}
