# The tool, the tests and the benchmark each compile these.
call_sources = calls/call.c calls/call.h calls/forms.c calls/forms.h
