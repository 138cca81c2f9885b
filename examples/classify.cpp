// Call the exported classifier.onnxtxt on two rows. README.md has the commands that build this.
#include <cstdio>
#include <vector>

#include "classifier.h"

int main(int argc, char **argv) try {
    const classifier::Model model(argc > 1 ? argv[1] : "classifier.weights");
    classifier::Session session(model); // make one for each thread that calls the model

    const std::vector<float> features = {1, 1, 0,  //
                                         0, 2, 0};
    classifier::Inputs inputs;
    inputs.features = {features.data(), {2, 3}};

    // The session owns the outputs, which stay valid until its next call.
    const auto result = session.infer(inputs).probabilities;
    for (int64_t row = 0; row < result.shape[0]; row++) {
        const float *probabilities = result.data + row * result.shape[1];
        std::printf("%.3f %.3f\n", probabilities[0], probabilities[1]);
    }
} catch (const classifier::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.status;
}
