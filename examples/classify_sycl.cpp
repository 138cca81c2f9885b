// Call the exported classifier.onnxtxt in a SYCL program's own queue, on the program's own memory.
// README.md has the commands that build this.
#include <cstdio>
#include <sycl/sycl.hpp>

#include "classifier.h"

int main(int argc, char **argv) try {
    // strop needs a device of SYCL's OpenCL backend. Among those, prefer a GPU.
    sycl::queue queue([](const sycl::device &device) {
        return device.get_backend() == sycl::backend::opencl ? 1 + device.is_gpu() : -1;
    });
    const auto model = classifier::load(argc > 1 ? argv[1] : "classifier.weights", queue);
    classifier::Session session(model);

    const size_t rows = 3;
    float *features = sycl::malloc_device<float>(rows * 3, queue);
    float *probabilities = sycl::malloc_device<float>(rows * 2, queue);
    float *odds = sycl::malloc_shared<float>(rows, queue);

    // A kernel of ours makes the input, and another reads the output. Neither leaves the device.
    queue.parallel_for(rows * 3, [=](size_t n) { features[n] = n % 3 == 0 ? n / 3 : 0; });

    classifier::Inputs inputs;
    inputs.features = {features, {rows, 3}};
    classifier_buffers buffers;
    buffers.probabilities = {probabilities, rows * 2 * sizeof(float)};
    classifier::infer(session, inputs, queue, &buffers);

    queue.parallel_for(rows, [=](size_t row) {
        odds[row] = probabilities[2 * row] / probabilities[2 * row + 1];
    }).wait();
    for (size_t row = 0; row < rows; row++) std::printf("%.3f\n", odds[row]);

    for (float *memory : {features, probabilities, odds}) sycl::free(memory, queue);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
