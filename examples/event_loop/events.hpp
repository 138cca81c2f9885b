// The events that prepare.py writes, and how to give one to the two models.
#pragma once

#include <cmath>
#include <fstream>
#include <vector>

#include "gnn.h"
#include "mlp.h"

struct Event {
    std::vector<float> jets, hits;
    std::vector<int64_t> edges;
    std::vector<float> tags, edge_scores, hit_scores; // Python's answers

    mlp::Inputs for_mlp() const { return {{jets.data(), {int64_t(jets.size() / 16), 16}}}; }

    gnn::Inputs for_gnn() const {
        gnn::Inputs inputs;
        inputs.hits = {hits.data(), {int64_t(hits.size() / 3), 3}};
        inputs.edges = {edges.data(), {2, int64_t(edges.size() / 2)}};
        return inputs;
    }
};

template <typename T> bool read(std::istream &file, std::vector<T> &values) {
    int64_t count = 0;
    file.read(reinterpret_cast<char *>(&count), sizeof count);
    values.resize(count);
    return bool(file.read(reinterpret_cast<char *>(values.data()), count * sizeof(T)));
}

inline std::vector<Event> read_events(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    std::vector<Event> events;
    for (Event e; read(file, e.jets) && read(file, e.hits) && read(file, e.edges) &&
                  read(file, e.tags) && read(file, e.edge_scores) && read(file, e.hit_scores);)
        events.push_back(e);
    if (events.empty()) throw std::runtime_error("there are no events in " + path);
    return events;
}

inline bool agrees(const float *values, size_t count, const std::vector<float> &expected) {
    bool is_close = count == expected.size();
    for (size_t i = 0; is_close && i < count; i++)
        is_close = std::fabs(values[i] - expected[i]) <= 1e-4 * (1 + std::fabs(expected[i]));
    return is_close;
}
