// No false negatives, and "new" at most once: alone and among threads.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <cstdlib>
#include <set>
#include <thread>

#include <rapidcheck.h>

#include "filter/bloom_layer.h"
#include "filter/line_sizing.h"
#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

constexpr std::size_t kThreads = 4;

TEST(Membership, AnyKeysInAnyFilterAreFoundAndAreNewAtMostOnce) {
  ::setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& keys, std::uint64_t seed) {
    const auto capacity = *rc::gen::inRange<std::uint64_t>(1, 200);
    const Filter filter = make_filter(capacity, std::pow(0.5, *rc::gen::inRange(1, 50)));
    const Secret secret = Keys(seed).secret();
    std::vector<Digest> digests;
    digests.reserve(2 * keys.size());
    for (std::size_t i = 0; i < 2 * keys.size(); ++i) {
      digests.push_back(digest_of(keys[i % keys.size()], secret));
    }
    std::vector<std::uint8_t> is_new(digests.size());
    filter.layers()[0]->edit(Edit::kInsert, digests, is_new);

    std::set<Digest> seen;
    for (std::size_t i = 0; i < digests.size(); ++i) {
      if (!seen.insert(digests[i]).second) RC_ASSERT(is_new[i] == 0);
    }
    RC_ASSERT(count_present(filter, digests) == digests.size());
    RC_ASSERT(filter.items() == static_cast<std::uint64_t>(std::ranges::count(is_new, 1)));
  }));
}

TEST(Membership, AnswersStayInPlaceInBatchesOfAnyLength) {
  for (const std::size_t size : {0U, 1U, 127U, 128U, 129U, 1023U, 1024U, 1025U, 5000U}) {
    Filter filter = make_filter(500'000, 1e-9, true);
    filter.append(filter.plan_next_layer(10'000));
    const std::vector<Digest> digests = Keys(size).take(size);
    std::vector<std::uint8_t> held(size);
    std::vector<std::uint8_t> new_to_first(size);
    for (std::size_t i = 0; i < size; ++i) {
      if (i % 3 < 2) insert(*filter.layers()[i % 3], std::span(digests).subspan(i, 1));
      held[i] = static_cast<std::uint8_t>((i + 1) % 3);
      new_to_first[i] = static_cast<std::uint8_t>(i % 3 != 0);
    }
    std::vector<std::uint8_t> answers(size, 1);
    filter.find(digests, answers);
    EXPECT_EQ(answers, held) << size;
    filter.layers()[0]->edit(Edit::kInsert, digests, answers);
    EXPECT_EQ(answers, new_to_first) << size;
  }
}

TEST(Membership, ACopyKeepsItsLayersWhenTheOriginalGrowsAndGoes) {
  Keys keys(1);
  Filter filter = make_filter(100, 1e-6, true);
  const Filter copy = filter;
  fill(filter, keys, 400);
  filter = {};
  EXPECT_EQ(copy.layers().size(), 1U);
  EXPECT_EQ(count_present(copy, Keys(1).take(400)), 100U);
}

// Each insert is a few keys, so that threads meet inside the same lines often.
void insert_in_pieces(Layer& layer, std::span<const Digest> digests, Answers is_new) {
  for (std::size_t at = 0; at < digests.size(); at += 8) {
    const std::size_t size = std::min<std::size_t>(8, digests.size() - at);
    layer.edit(Edit::kInsert, digests.subspan(at, size), is_new.subspan(at, size));
  }
}

template <typename Work>
void run_together(Work work) {
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

TEST(ConcurrentInserts, OfTheSameKeysAreNewExactlyOnce) {
  // One shard, and more shards than locks. At this rate no key is a false positive.
  for (const std::uint64_t capacity : {400'000U, 5'000'000U}) {
    LayerShape shape = plan_line_layer(Kind::kBloom, capacity, 1e-12);
    if (capacity < 1'000'000) shape.shards = 1;
    BloomLayer layer(shape);
    const std::vector<Digest> digests = Keys(capacity).take(scaled(200'000));
    std::vector is_new(kThreads, std::vector<std::uint8_t>(digests.size()));
    run_together([&](std::size_t thread) { insert_in_pieces(layer, digests, is_new[thread]); });
    for (std::size_t key = 0; key < digests.size(); ++key) {
      int told = 0;
      for (const auto& answers : is_new) told += answers[key];
      ASSERT_EQ(told, 1) << "key " << key;
    }
    EXPECT_EQ(layer.items(), digests.size());
  }
}

TEST(ConcurrentInserts, IntoTheSameLinesLoseNoBit) {
  Keys keys(1);
  for (std::uint64_t round = 0; round < scaled(100); ++round) {
    const Filter filter = make_filter(8000, 1e-9);
    const std::vector<Digest> digests = keys.take(8000);
    run_together([&](std::size_t thread) {
      std::vector<std::uint8_t> is_new(digests.size() / kThreads);
      insert_in_pieces(*filter.layers()[0],
                       std::span(digests).subspan(thread * is_new.size(), is_new.size()), is_new);
    });
    ASSERT_EQ(count_present(filter, digests), digests.size());
  }
}

// Inserts on a thread of its own, and lets the test look at least once in each tenth of the way.
class ConcurrentReads : public testing::Test {
 protected:
  template <typename Look>
  void while_inserting(Look look) {
    std::atomic<std::size_t> done = 0;
    std::atomic<std::size_t> looks = 0;
    const std::jthread writer([&] {
      for (std::size_t at = 0; at < digests.size(); at += 100) {
        while (looks < at * 10 / digests.size()) std::this_thread::yield();
        insert(*filter.layers()[0], std::span(digests).subspan(at, 100));
        done = at + 100;
      }
    });
    for (std::size_t finished = 0; finished < digests.size();) {
      finished = done;
      ++looks;
      look(std::span(digests).first(finished));
    }
  }

  Keys keys{1};
  Filter filter = make_filter(400'000, 1e-9);
  const std::vector<Digest> digests = keys.take(scaled(300'000));
};

TEST_F(ConcurrentReads, FindEveryInsertThatHasReturned) {
  while_inserting([&](std::span<const Digest> finished) {
    EXPECT_EQ(count_present(filter, finished), finished.size());
    EXPECT_LE(scanned_rate(filter), filter.target_rate());
  });
}

TEST_F(ConcurrentReads, WriteImagesOverWhichAReplayCountsEachKeyOnce) {
  while_inserting([&](std::span<const Digest> finished) {
    const std::string image = write_image(filter, keys.secret());
    const Filter restored = open_image(image).read_filter();
    EXPECT_EQ(count_present(restored, finished), finished.size());
    insert(*restored.layers()[0], digests);
    EXPECT_EQ(restored.items(), digests.size());
  });
}

}  // namespace
}  // namespace bloomgate::filter
