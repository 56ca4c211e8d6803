package mesos

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/rmproxy/rmproxy/internal/front"
)

// maxRecordBytes has room for an offer from each of 20,000 agents. The large events of all subscriptions share as much.
const maxRecordBytes = 32 << 20

var errNoLength = front.OwnError(errors.New("an event does not begin with its length"))

// readSize begins a RecordIO frame: a length in decimal, a newline, and so many bytes.
func readSize(from *bufio.Reader) (int64, error) {
	line, err := from.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull), errors.Is(err, io.EOF) && len(line) > 0:
		return 0, errNoLength
	case err != nil:
		return 0, err
	}
	size, err := strconv.ParseUint(string(bytes.TrimSpace(line)), 10, 64)
	switch {
	case err != nil:
		return 0, errNoLength
	case size > maxRecordBytes:
		return 0, front.OwnError(fmt.Errorf("an event of %d bytes is past the limit of %d MiB", size, maxRecordBytes>>20))
	}
	return int64(size), nil
}

func readRecord(from io.Reader, size int64) ([]byte, error) {
	record := make([]byte, size)
	_, err := io.ReadFull(from, record)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return record, err
}

// writeRecord sends a small frame in one piece, as the master does, and does not copy a large one.
func writeRecord(to io.Writer, record []byte) error {
	head := min(len(record), 16<<10)
	_, err := to.Write(fmt.Appendf(nil, "%d\n%s", len(record), record[:head]))
	if err == nil && head < len(record) {
		_, err = to.Write(record[head:])
	}
	return err
}
