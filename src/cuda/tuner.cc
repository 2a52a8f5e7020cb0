#include "cuda/tuner.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "cuda/stream.h"

namespace sardonyx::cuda {
namespace {

struct Entrant {
  std::string name;
  Attempt attempt;
};

class Contest {
 public:
  Contest(std::string problem, std::vector<Entrant> entrants, Step last_resort)
      : problem_(std::move(problem)), entrants_(std::move(entrants)), last_resort_(std::move(last_resort)) {}

  void operator()(const Call& call) {
    if (!problem_.empty() && entrants_.size() > 1) keep_fastest(call);
    while (!entrants_.empty() && !entrants_.front().attempt(call)) entrants_.erase(entrants_.begin());
    if (entrants_.empty()) last_resort_(call);
  }

 private:
  void keep_fastest(const Call& call) {
    Choices& choices = Stream::of(call).engine().choices;
    // An earlier layer of the same plan may have settled it since the bind.
    auto winner = std::ranges::find(entrants_, choices.find(problem_).value_or(""), &Entrant::name);
    if (winner == entrants_.end()) {
      winner = race(call);
      choices.store(problem_, winner->name);
    }
    entrants_ = {*winner};
  }

  std::vector<Entrant>::iterator race(const Call& call) {
    static const bool traced = std::getenv("SARDONYX_TRACE_TUNING") != nullptr;
    auto winner = entrants_.begin();
    double least = std::numeric_limits<double>::infinity();
    for (auto entrant = entrants_.begin(); entrant != entrants_.end(); ++entrant) {
      if (!entrant->attempt(call)) continue;
      const double time = Stream::of(call).microseconds([&] { entrant->attempt(call); });
      if (traced) std::fputs(text("{} | {} | {:.2f} us\n", problem_, entrant->name, time).c_str(), stderr);
      if (time < least) least = time, winner = entrant;
    }
    return winner;
  }

  std::string problem_;
  std::vector<Entrant> entrants_;
  Step last_resort_;
};

}  // namespace

Step choose(Engine& engine, const std::string& problem, const std::vector<Candidate>& candidates,
            Step last_resort) {
  if (const auto number = engine.options.candidate; number && !problem.empty()) {
    // The first stands by, as a library may decline.
    std::vector<Entrant> entrants;
    for (const size_t i : {*number % candidates.size(), size_t{0}})
      entrants.push_back({candidates[i].name, candidates[i].make()});
    return Contest("", std::move(entrants), std::move(last_resort));
  }
  const std::string winner = problem.empty() ? "" : engine.choices.find(problem).value_or("");
  const bool settled = std::ranges::count(candidates, winner, &Candidate::name) > 0;
  std::vector<Entrant> entrants;
  for (const Candidate& candidate : candidates) {
    if (!settled || candidate.name == winner) entrants.push_back({candidate.name, candidate.make()});
  }
  return Contest(problem, std::move(entrants), std::move(last_resort));
}

int64_t tuning_size(int64_t size) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(size, 64))));
}

}  // namespace sardonyx::cuda
