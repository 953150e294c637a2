// On a bad argument the reference LAPACK prints a line and runs Fortran's STOP: the program ends,
// with the status 0 of a success. In a process queue that is one request's error, with the line.
// With the argument "directly" this program shows what happens without one.
#include <array>
#include <cstring>
#include <iostream>
#include <tymeac.hpp>
#include <unistd.h>

extern "C" void dgesv_(const int *order, const int *columns, double *a, const int *a_stride,
                       int *pivots, double *b, const int *b_stride, int *info);

// Ax = b, with A by columns.
struct System {
    std::array<double, 4> a;
    std::array<double, 2> b;
    long stride;
};

static std::string solve(std::string_view input) {
    System system;
    if (input.size() != sizeof system)
        throw std::invalid_argument("the input is not a System");
    std::memcpy(&system, input.data(), sizeof system);
    int order = 2, columns = 1, stride = system.stride, pivots[2], info;
    dgesv_(&order, &columns, system.a.data(), &stride, pivots, system.b.data(), &order, &info);
    if (info != 0)
        throw tymeac::Error("dgesv found no solution", info);
    return std::to_string(system.b[0]) + ", " + std::to_string(system.b[1]);
}

template <class Solver> static void show(const char *name, const System &system, Solver solver) {
    try {
        std::string x = solver({reinterpret_cast<const char *>(&system), sizeof system});
        std::cout << name << ": x = " << x << std::endl;
    } catch (const tymeac::Error &error) {
        std::cout << name << ": " << error.what() << std::endl;
    }
}

template <class Solver> static void show_all(Solver solver) {
    show("regular", {{2, 1, 1, 3}, {4, 7}, 2}, solver);
    show("singular", {{1, 2, 2, 4}, {4, 7}, 2}, solver);
    show("bad stride", {{2, 1, 1, 3}, {4, 7}, 1}, solver);
    show("regular", {{2, 1, 1, 3}, {4, 7}, 2}, solver);
}

int main(int argc, char **argv) {
    if (argc > 1 && std::strcmp(argv[1], "directly") == 0) {
        show_all(solve);
        return EXIT_FAILURE; // It does not get here.
    }
    tymeac::Scheduler scheduler;
    // LAPACK complains on standard output, and an error carries the end of standard error.
    auto open = [] { dup2(STDERR_FILENO, STDOUT_FILENO); };
    tymeac::Function solver = scheduler.add_queue("solve", TYMEAC_PROCESS, solve, open);
    scheduler.start();
    show_all(solver);
}
