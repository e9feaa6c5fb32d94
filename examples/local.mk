noinst_PROGRAMS += examples/dropout
examples_dropout_SOURCES = examples/dropout.c examples/example.h
examples_dropout_LDFLAGS = -no-install

if HAVE_CUDA
check_PROGRAMS += examples/softmax
examples_softmax_SOURCES =
examples_softmax_LDFLAGS = -no-install
examples_softmax_LDADD = examples/softmax.lo libisodrop.la $(CUDA_LIBS) -lm
endif
examples/softmax.lo: examples/softmax.cu
	$(CUDA_COMPILE)

if HAVE_MPI
mpi_examples = examples/mpi_dropout examples/mpi_ising examples/mpi_langevin \
	examples/mpi_transport
noinst_PROGRAMS += $(mpi_examples)
examples_mpi_dropout_SOURCES = examples/mpi_dropout.c examples/mpi_example.h
examples_mpi_dropout_LDFLAGS = -no-install
examples_mpi_ising_SOURCES = examples/mpi_ising.c examples/mpi_example.h
examples_mpi_ising_LDFLAGS = -no-install
examples_mpi_ising_LDADD = libisodrop.la -lm
examples_mpi_langevin_SOURCES = examples/mpi_langevin.c examples/mpi_example.h
examples_mpi_langevin_LDFLAGS = -no-install
examples_mpi_langevin_LDADD = libisodrop.la -lm
examples_mpi_transport_SOURCES = examples/mpi_transport.c examples/mpi_example.h \
	examples/transport.h
examples_mpi_transport_LDFLAGS = -no-install
examples_mpi_transport_LDADD = -lm
# Automake has no compiler per program. "private" keeps this one from the library.
$(mpi_examples) $(mpi_examples:=.o): private override CC = $(MPI_CC)
endif

EXTRA_DIST += examples/softmax.cu examples/tests/mpi.sh examples/tests/samples.sh docs/fusing.md \
	examples/python/diffusion.py examples/python/digits.py examples/python/finetune.py

if RUNS_EXAMPLES
TESTS += examples/tests/samples.sh
if HAVE_MPI
TESTS += examples/tests/mpi.sh
endif
if HAVE_TESTS
check_PROGRAMS += examples/tests/output
TESTS += examples/tests/output
examples_tests_output_SOURCES = examples/tests/output.c
examples_tests_output_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
examples_tests_output_LDFLAGS = -no-install
examples_tests_output_LDADD = $(GPU_TEST_LIBS)
endif
endif

# What the scripts find in their environment.
if HAVE_CXX
sample_cxx = $(CXX) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CXXFLAGS) $(CXXFLAGS)
endif
if HAVE_CUDA
sample_nvcc = $(NVCC) -forward-unknown-to-host-compiler -std=c++17 $(lastword $(CUDA_GENCODE)) \
	$(AM_CPPFLAGS) $(NVCC_WARNINGS) $(NVCCFLAGS)
endif
example_logs = examples/tests/%.log
$(example_logs): export MPIRUN := $(MPIRUN)
$(example_logs): export SAMPLE_CC = $(CC) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS)
$(example_logs): export SAMPLE_CXX = $(sample_cxx)
$(example_logs): export SAMPLE_NVCC = $(sample_nvcc)
$(example_logs): export SAMPLE_LINK = $(LIBTOOL) --silent --tag=CC --mode=link
$(example_logs): export SAMPLE_LIBS = $(LDFLAGS) libisodrop.la -lm
$(example_logs): export SAMPLE_CUDA_LIBS = $(CUDA_LIBS)
