// Four threads share two models, and check every event against Python. See prepare.py to build it.
#include <atomic>
#include <future>
#include <iostream>

#include "events.hpp"

int main(int argc, char **argv) try {
    const std::string folder = argc > 1 ? argv[1] : ".";
    const std::vector<Event> events = read_events(folder + "/events.bin");
    const mlp::Model tagger(folder + "/mlp.weights");
    const gnn::Model tracker(folder + "/gnn.weights");
    std::atomic<size_t> next(0), matches(0);

    auto work = [&] {
        mlp::Session tagging(tagger);
        gnn::Session tracking(tracker);
        for (size_t n; (n = next++) < events.size();) {
            const Event &event = events[n];
            const auto tags = tagging.infer(event.for_mlp()).output;
            const gnn::Outputs graph = tracking.infer(event.for_gnn());
            const auto edges = graph.edge_scores;
            const auto hits = graph.hit_scores;
            matches += agrees(tags.data, tags.shape[0] * tags.shape[1], event.tags) &&
                       agrees(edges.data, edges.shape[0], event.edge_scores) &&
                       agrees(hits.data, hits.shape[0], event.hit_scores);
        }
    };
    std::vector<std::future<void>> threads;
    for (int i = 0; i < 4; i++) threads.push_back(std::async(std::launch::async, work));
    for (auto &thread : threads) thread.get();

    std::cout << matches << " of " << events.size() << " events match Python\n";
    return matches != events.size();
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
