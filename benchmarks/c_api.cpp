// Times the models of examples/event_loop through strop's export and through ONNX Runtime's C API.
// c_api.py builds and runs it. It prints a model, an engine and seconds per event on each line.
#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>

#include <onnxruntime_cxx_api.h> // inline wrappers of the C API

#include "events.hpp"

using Step = std::function<bool(const Event &, bool check)>;

// Each round takes the engines in turn, so that a machine's drift falls on both.
void compare(const char *model, const std::vector<Event> &events,
             const Step &ours, const Step &theirs) {
    const std::pair<const char *, Step> engines[] = {{"strop", ours}, {"onnxruntime", theirs}};
    std::vector<double> times[2];
    for (const auto &[name, step] : engines)
        for (const Event &event : events)
            if (!step(event, true))
                throw std::runtime_error(name + std::string(" differs from Python"));
    for (int round = 0; round < 21; round++) {
        for (int n = 0; n < 2; n++) {
            const auto start = std::chrono::steady_clock::now();
            for (const Event &event : events) engines[n].second(event, false);
            const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
            times[n].push_back(took.count() / events.size());
        }
    }
    for (int n = 0; n < 2; n++) {
        std::sort(times[n].begin(), times[n].end());
        const double median = times[n][times[n].size() / 2];
        std::cout << model << ' ' << engines[n].first << ' ' << median << '\n';
    }
}

template <typename Input> Ort::Value viewed(const Input &x) {
    static const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    auto *data = const_cast<std::decay_t<decltype(*x.data)> *>(x.data);
    return Ort::Value::CreateTensor(memory, data, x.shape[0] * x.shape[1], x.shape, 2);
}

bool agrees(const Ort::Value &x, const std::vector<float> &expected) {
    const size_t count = x.GetTensorTypeAndShapeInfo().GetElementCount();
    return agrees(x.GetTensorData<float>(), count, expected);
}

int main(int, char **argv) {
    const std::string folder = argv[1];
    const std::vector<Event> events = read_events(folder + "/events.bin");
    Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
    environment.DisableTelemetryEvents();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    const Ort::RunOptions run;
    const char *inputs[] = {"input_0", "input_1"}, *outputs[] = {"output_0", "output_1"};

    mlp::Session tagging{mlp::Model(folder + "/mlp.weights")};
    Ort::Session their_tagging(environment, (folder + "/mlp.onnx").c_str(), options);
    compare(
        "mlp", events,
        [&](const Event &event, bool check) {
            const auto tags = tagging.infer(event.for_mlp()).output;
            return check && agrees(tags.data, tags.shape[0] * tags.shape[1], event.tags);
        },
        [&](const Event &event, bool check) {
            const Ort::Value jets = viewed(event.for_mlp().input);
            const auto results = their_tagging.Run(run, inputs, &jets, 1, outputs, 1);
            return check && agrees(results[0], event.tags);
        });

    gnn::Session tracking{gnn::Model(folder + "/gnn.weights")};
    Ort::Session their_tracking(environment, (folder + "/gnn.onnx").c_str(), options);
    compare(
        "gnn", events,
        [&](const Event &event, bool check) {
            const auto scores = tracking.infer(event.for_gnn()).edge_scores;
            return check && agrees(scores.data, scores.shape[0], event.edge_scores);
        },
        [&](const Event &event, bool check) {
            const gnn::Inputs graph = event.for_gnn();
            const Ort::Value given[] = {viewed(graph.hits), viewed(graph.edges)};
            const auto results = their_tracking.Run(run, inputs, given, 2, outputs, 2);
            return check && agrees(results[0], event.edge_scores);
        });
}
