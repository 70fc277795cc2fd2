package wait

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestAnEndedContextStopsOnlyALongWait(t *testing.T) {
	t.Parallel()
	tries := 0
	require.NoError(t, Until(ended(), func() (bool, error) { tries++; return tries == 2, nil }))
	require.ErrorIs(t, Until(ended(), func() (bool, error) { return false, nil }), syscall.EINTR)
}

func TestAnAbandonedWaitDoesNotKeepTheMutex(t *testing.T) {
	t.Parallel()
	var m Mutex
	require.NoError(t, m.Acquire(ended()))
	require.ErrorIs(t, m.Acquire(ended()), syscall.EINTR)
	require.ErrorIs(t, m.AcquireShared(ended()), syscall.EINTR)
	m.Unlock()
	require.NoError(t, m.Acquire(t.Context()))
}
