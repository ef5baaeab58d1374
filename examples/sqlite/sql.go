package main

import (
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"strings"
	"time"
)

// sqlite runs a script and returns its output. The first error ends the program, which rolls back an open transaction.
func sqlite(db, script string) (string, error) {
	cmd := exec.Command("sqlite3", "-init", os.DevNull, "-batch", "-bail", "-cmd", ".timeout 10000", db)
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("sqlite3: %w: %.300s", err, out)
	}
	return string(out), nil
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// literal writes a decoded Avro value as SQL.
func literal(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case bool, int64, float64:
		return fmt.Sprint(v)
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return v.FloatString(digits)
	case time.Time:
		return literal(v.UTC().Format(time.DateTime))
	case time.Duration:
		return literal(time.Time{}.Add(v).Format(time.TimeOnly))
	case map[string]any: // a reference, wrapped in its type's name; the id is what joins need
		reference, _ := v["servicenow.Reference"].(map[string]any)
		return literal(reference["value"])
	}
	// In hexadecimal, no text can end the literal or be taken for a command of the sqlite3 program.
	return fmt.Sprintf("CAST(x'%x' AS TEXT)", fmt.Sprint(value))
}
