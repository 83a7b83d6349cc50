/* waits even | uneven | deadlock: rounds of work with a barrier after each, among MPI ranks, or
 * with -fopenmp among threads. With uneven, all but the first have a tenth of the work. With
 * deadlock, each rank waits after a few rounds for a message that nobody sends, until an alarm ends
 * it.
 *
 * Each rank or thread prints its CPU time at the barrier, and in all. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#elif __has_include(<mpi.h>)
#include <mpi.h>
#define WITH_MPI
#endif

#define ROUNDS 1000

static double cpu_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* By the clock, so that equal shares take equally long on any two CPUs. */
__attribute__((noinline)) static void work(double seconds)
{
    for (double end_s = cpu_s() + seconds; cpu_s() < end_s;)
        for (volatile int i = 0; i < 20000; i++)
            ;
}

static void barrier(void)
{
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#else
#pragma omp barrier
#endif
}

static void run_rounds(int rank, const char *mode)
{
    double waited_s = 0;
    for (int round = 0; round < (strcmp(mode, "deadlock") ? ROUNDS : ROUNDS / 5); round++) {
        work(rank && strcmp(mode, "uneven") == 0 ? 0.0002 : 0.002);
        double before_s = cpu_s();
        barrier();
        waited_s += cpu_s() - before_s;
    }
    printf("%f %f\n", waited_s, cpu_s());
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "even";
#ifdef WITH_MPI
    int rank, message;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    run_rounds(rank, mode);
    if (strcmp(mode, "deadlock") == 0) {
        alarm(3);
        MPI_Recv(&message, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
#elif defined(_OPENMP)
#pragma omp parallel
    run_rounds(omp_get_thread_num(), mode);
#else
    run_rounds(0, mode);
#endif
    return 0;
}
