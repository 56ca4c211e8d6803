package scheduler

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// TokenKind is the kind of token with which a master logs in to the scheduler.
const TokenKind = "YARN_AM_RM_TOKEN"

// The names of ApplicationMasterProtocol.
const (
	protocolName   = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	methodRegister = "registerApplicationMaster"
	methodAllocate = "allocate"
	methodFinish   = "finishApplicationMaster"

	exceptionNotRegistered   = "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException"
	exceptionAttemptNotFound = "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException"
	exceptionInvalidPrefix   = "org.apache.hadoop.yarn.exceptions.Invalid"
	exceptionInvalidCall     = exceptionInvalidPrefix + "ApplicationMasterRequestException"

	anyNode = "*"
)

// The names of a NodeManager's ContainerManagementProtocol.
const (
	nodeProtocolName = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
	methodStatuses   = "getContainerStatuses"
)

// The field numbers of their messages, a message to a paragraph.
const (
	registeredMaxSize    = 1
	registeredClientKey  = 2
	registeredContainers = 4
	registeredQueue      = 5
	registeredNodeTokens = 6

	requestAsk        = 1
	requestRelease    = 2
	requestBlacklist  = 3
	requestID         = 4
	requestProgress   = 5
	requestScheduling = 10

	replyID           = 2
	replyGranted      = 3
	replyCompleted    = 4
	replyClusterNodes = 7
	replyNodeTokens   = 9
	replyToken        = 12
	replyRecovered    = 17
	replyRejected     = 18

	finishDiagnostics    = 1
	finishStatus         = 3
	finishedUnregistered = 1

	askPriority      = 1
	askPlace         = 2
	askSize          = 3
	askCount         = 4
	askExecutionType = 7
	askRequestID     = 8

	schedulingRequestID     = 1
	schedulingPriority      = 2
	schedulingExecutionType = 3
	schedulingTags          = 4
	schedulingSizing        = 5
	schedulingConstraint    = 6

	sizingCount = 1
	sizingSize  = 2

	rejectionRequest = 2

	sizeMemory = 1
	sizeCores  = 2
	sizeOthers = 3

	containerIdentity      = 1
	containerNode          = 2
	containerPriority      = 5
	containerExecutionType = 7
	containerRequestID     = 8

	statusContainer   = 1
	statusDiagnostics = 3
	statusExit        = 4
	statusSubState    = 8

	questionContainers = 1
	answerStatuses     = 1
	answerFailures     = 2

	failureContainer = 1
	failureException = 2
	exceptionMessage = 1

	nodeTokenNode  = 1
	nodeTokenValue = 2

	blacklistAdditions = 1
	blacklistRemovals  = 2

	tokenIdentifier = 1
	tokenPassword   = 2
)

// Values of their fields.
const (
	noRequestID       = -1
	guaranteed        = 1
	finalStatusFailed = 2
)

type applicationID struct{ clusterTime, number int64 }

func (id applicationID) String() string {
	return fmt.Sprintf("application_%d_%04d", id.clusterTime, id.number)
}

type attemptID struct {
	application applicationID
	number      int64
}

func (id attemptID) String() string { return fmt.Sprintf("%v/%d", id.application, id.number) }

func (id attemptID) workload() string { return "yarn/" + id.application.String() }

func readAttemptID(m wire.Message) attemptID {
	application := m.Message(1)
	return attemptID{applicationID{clusterTime: application.Int(2, 0), number: application.Int(1, 0)}, m.Int(2, 0)}
}

// attemptOfToken reads a token's identifier, the only place where a master names itself.
func attemptOfToken(identifier []byte) (attemptID, bool) {
	m, _ := wire.Parse(identifier)
	id := readAttemptID(m.Message(1))
	return id, id.number > 0
}

// A containerID is unique within an application.
type containerID struct{ attempt, number int64 }

func readContainerID(m wire.Message) containerID {
	return containerID{attempt: readAttemptID(m.Message(2)).number, number: m.Int(3, 0)}
}

func (id containerID) name(application applicationID) string {
	const counterBits = 40 // the rest is the server's epoch
	epoch := ""
	if e := id.number >> counterBits; e > 0 {
		epoch = fmt.Sprintf("e%02d_", e)
	}
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d",
		epoch, application.clusterTime, application.number, id.attempt, id.number&(1<<counterBits-1))
}

// A nodeID is a NodeManager.
type nodeID struct {
	host string
	port int64
}

func readNodeID(m wire.Message) nodeID { return nodeID{host: m.Text(1), port: m.Int(2, 0)} }

func parseNodeID(text string) nodeID {
	host, digits, _ := net.SplitHostPort(text)
	port, _ := strconv.ParseInt(digits, 10, 64)
	return nodeID{host, port}
}

func (id nodeID) String() string { return net.JoinHostPort(id.host, strconv.FormatInt(id.port, 10)) }

// readSize gives equal sizes equal text, however a client lists them.
func readSize(m wire.Message) string {
	var others []string
	for f := range m.Repeated(sizeOthers) {
		entry := f.Message()
		if name, amount := entry.Text(1), entry.Int(2, 0); amount != 0 && name != "memory-mb" && name != "vcores" {
			others = append(others, fmt.Sprintf("%s=%d%s", name, amount, entry.Text(3)))
		}
	}
	slices.Sort(others)
	return fmt.Sprint(m.Int(sizeMemory, 0), m.Int(sizeCores, 0), others)
}
