# A NodeManager starts a master with `bash -c COMMAND`, and that bash reads this file first if
# BASH_ENV names it. It puts the wrapper in Java's place, so that JAVA_HOME stays the node's.
if [ -n "${BASH_EXECUTION_STRING:-}" ]; then
	rmproxy_wrapper=${BASH_ENV%/*}/java rmproxy_java=${JAVA_HOME:-}/bin/java
	unset BASH_ENV
	case $BASH_EXECUTION_STRING in
	"$rmproxy_java "* | *" $rmproxy_java "*)
		export RMPROXY_JAVA=$rmproxy_java
		exec "$BASH" -c "${BASH_EXECUTION_STRING%%"$rmproxy_java "*}$rmproxy_wrapper ${BASH_EXECUTION_STRING#*"$rmproxy_java "}"
		;;
	esac
	echo "rmproxy: the job runs unguarded: its master's command does not run $rmproxy_java" >&2
fi
