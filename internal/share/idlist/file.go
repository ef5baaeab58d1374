package idlist

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	maxFileBytes = 128 << 20
	// maxRowBytes bounds the memory that a file takes, since it is read a row at a time.
	maxRowBytes   = 1 << 20
	maxTitleRows  = 20 // rows that may stand above the header
	csvSeparators = ",;\t|"
)

func (s *idSet) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return unreadable(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
		return tooLarge(path)
	}
	raw := &io.LimitedReader{R: file, N: maxFileBytes + 1} // a pipe has no size
	text := bufio.NewReaderSize(&lineFeeds{source: transform.NewReader(raw, unicode.BOMOverride(transform.Nop))}, maxRowBytes)
	err = s.addRows(path, text)
	if raw.N == 0 {
		return tooLarge(path)
	}
	return err
}

func unreadable(err error) error {
	return problem.Usagef("read the ids: %w", err).Remedyf("name a file with one id a line, or a CSV with a sys_id column")
}

func tooLarge(path string) error {
	return problem.Usagef("%s is larger than the limit of %d MB", path, maxFileBytes>>20).Remedyf("export only the sys_id column, or split the file")
}

func (s *idSet) addRows(path string, text *bufio.Reader) error {
	head, err := text.Peek(maxRowBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return unreadable(err)
	}
	if bytes.HasPrefix(head, []byte("PK\x03\x04")) {
		return problem.Usagef("%s is a workbook or an archive", path).Remedyf("save it as CSV")
	}
	separator, header, skipped := findHeader(head)
	column := slices.IndexFunc(header, isIDHeader)
	allowance := &io.LimitedReader{R: text}
	rows := newCSVReader(allowance, separator)
	rows.ReuseRecord = true
	for line := 0; ; skipped-- {
		allowance.N = maxRowBytes
		row, err := rows.Read()
		switch {
		case allowance.N == 0:
			return problem.Usagef("%s: line %d begins a row that is longer than the limit of %d MB", path, line+1, maxRowBytes>>20).
				Remedyf("put one id on each line, and close any open quote")
		case errors.Is(err, io.EOF):
			return nil
		case skipped > 0:
			line++
			continue
		case errors.Is(err, csv.ErrQuote), errors.Is(err, csv.ErrBareQuote):
			return problem.Usagef("%s: %w", path, err).Remedyf("mend the quotes, or save it as CSV again")
		case err != nil:
			return unreadable(err)
		}
		line, _ = rows.FieldPos(0)
		if err := s.addRow(row, column, len(header)); err != nil {
			return fmt.Errorf("%s: line %d: %w", path, line, err)
		}
		line, _ = rows.FieldPos(len(row) - 1)
	}
}

// findHeader looks at the start of a file. It returns the header row, if any, and how many rows end with it.
func findHeader(head []byte) (separator rune, header []string, rows int) {
	for _, separator := range csvSeparators {
		reader := newCSVReader(bytes.NewReader(head), separator)
		for n := range maxTitleRows {
			// A row that this separator cannot split is simply not the header.
			if row, err := reader.Read(); err == nil && slices.ContainsFunc(row, isIDHeader) {
				return separator, row, n + 1
			}
		}
	}
	if i := bytes.IndexAny(head, csvSeparators); i >= 0 {
		return rune(head[i]), nil, 0
	}
	return ',', nil, 0
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord = separator, -1
	rows.TrimLeadingSpace = separator != '\t'
	return rows
}

// lineFeeds turns CRLF into LF, and a lone CR too, as in Excel's "CSV (Macintosh)".
type lineFeeds struct {
	source  io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.source.Read(p)
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterCR {
			kept = append(kept, b)
		}
		l.afterCR = b == '\r'
	}
	return len(kept), err
}
