#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "support/error.hpp"
#include "tests/tuning/problems.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

CacheEntry entry_of(const std::string& winner, tenon_effort effort = TENON_EFFORT_QUICK) {
  CacheEntry entry;
  entry.effort = effort;
  write_text(entry.winner, winner);
  return entry;
}

Problem numbered(uint32_t variant) {
  Problem problem = convolution();
  problem.variant = variant;
  return problem;
}

void insert(Process& process, uint32_t variant, const std::string& winner = "plain") {
  TuningCache::insert(process.device, numbered(variant), entry_of(winner));
}

std::string stored_winner(Process& process, const tenon_problem& problem) {
  CacheEntry entry;
  return TuningCache::find(process.device, problem, entry) ? entry.winner : "";
}

std::vector<fs::path> files_in(const TemporaryFolder& folder) {
  std::vector<fs::path> files;
  for (const auto& file : fs::recursive_directory_iterator(folder.path())) {
    if (file.is_regular_file()) files.push_back(file);
  }
  return files;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.rfind(from), from.size(), to);
}

TEST(Identity, NamesTheDeviceButNotItsOrdinal) {
  Process process({.device_count = 2});
  const tenon_device_info info = process.device.info();
  EXPECT_EQ(process.device.identity(),
            fmt::format("Fake Device {} with 68719476736B RAM and {} cores", info.architecture,
                        info.cores));
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_RACED);
  process.device = process.runtime.devices().at(1);
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_CACHED);
}

TEST(Identity, ResultsOfAnUnknownDeviceAreNeverStoredOrLoaded) {
  const TemporaryFolder folder;
  Process process({.device_name = ""}, folder.path());
  EXPECT_EQ(process.device.identity(), "Unknown Graphics Device");
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_RACED);
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_RACED);
  EXPECT_TRUE(throws([&] { insert(process, 0); }, TENON_FAILED_PRECONDITION));
  EXPECT_EQ(process.cache.count(), 0U);
}

// This is the format that later releases must keep reading.
TEST(Key, HasFrozenBytesAndAHashOfThem) {
  Process process;
  Problem problem = convolution();
  problem.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT;
  problem.activation = TENON_ACTIVATION_LEAKY_RELU;
  problem.alpha = 0.1F;
  const TuningCache::Key key = TuningCache::key(process.device, problem);
  EXPECT_EQ(
      key.bytes,
      fmt::format("1\n{}\nfake\n{}\n1\nfakelib 1\nconvolution out=f32[1,2,4,4](32,16,4,1)@256 "
                  "a=f32[1,2,4,4](32,16,4,1)@256 b=f32[2,2,3,3](18,9,3,1)@256c pad_before=1,1 "
                  "pad_after=1,1 activation=2 alpha=0.100000001\n\n0\n",
                  process.device.identity(), process.fake.table().version));
  uint64_t fnv = 14695981039346656037U;
  for (const unsigned char byte : key.bytes) fnv = (fnv ^ byte) * 1099511628211U;
  EXPECT_EQ(key.hash, fnv);
}

using Change = void (*)(Problem&);

Problem fused_convolution() {
  Problem problem = convolution(1, 2, 2, 1);
  problem.operands[TENON_SIDE] = problem.operands[TENON_OUT];
  problem.activation = TENON_ACTIVATION_LEAKY_RELU;
  problem.stride[0] = 9;
  return problem;
}

TEST(Key, ChangesWithAnyOneField) {
  const Change changes[] = {
      [](Problem&) {},
      [](Problem& p) {
        for (int i : {TENON_OUT, TENON_A, TENON_SIDE}) p.operands[i].shape[0] = 2;
      },
      [](Problem& p) {
        for (int i : {TENON_A, TENON_B}) p.operands[i].shape[1] = 3;
      },
      [](Problem& p) {
        p.operands[TENON_B].shape[0] = p.operands[TENON_OUT].shape[1] =
            p.operands[TENON_SIDE].shape[1] = 4;
      },
      [](Problem& p) { p.operands[TENON_A].shape[2] = 2; },
      [](Problem& p) { p.operands[TENON_B] = Layout(TENON_F32, {2, 2, 3, 3}).channels_last(); },
      [](Problem& p) { p.operands[TENON_B].shape[2] = 2; },
      [](Problem& p) { p.operands[TENON_B].shape[2] = 2, p.dilation[0] = 2; },
      [](Problem& p) { p.operands[TENON_B].shape[1] = 1, p.groups = 2; },
      [](Problem& p) {
        for (int i : {TENON_OUT, TENON_A, TENON_B, TENON_SIDE}) p.operands[i].type = TENON_F16;
      },
      [](Problem& p) { p.stride[1] = 2; },
      [](Problem& p) { p.pad_before[0] = 2; },
      [](Problem& p) { p.pad_after[0] = 2; },
      [](Problem& p) { p.scale = 1 + 0x1p-23F; },
      [](Problem& p) { p.side_scale = 2; },
      [](Problem& p) { p.alpha = 0.5; },
      [](Problem& p) { p.activation = TENON_ACTIVATION_RELU; },
      [](Problem& p) { p.variant = 1; },
      [](Problem& p) { p.math = TENON_MATH_TF32; },
      [](Problem& p) { p.flags = TENON_PROBLEM_DETERMINISTIC; },
      [](Problem& p) { p.operands[TENON_A].alignment = 16; },
      [](Problem& p) { p.operands[TENON_B].flags = TENON_LAYOUT_CONSTANT; },
      [](Problem& p) { p.operands[TENON_BIAS] = p.operands[TENON_OUT]; }};
  Process process;
  std::set<uint64_t> hashes;
  for (const Change change : changes) {
    Problem problem = fused_convolution();
    change(problem);
    EXPECT_TRUE(hashes.insert(TuningCache::key(process.device, problem).hash).second)
        << hashes.size();
  }
  for (const FakeOptions& other : {FakeOptions{.name = "other"},
                                   {.device_name = "Other"},
                                   {.memory_bytes = 1 << 30},
                                   {.driver_version = "2"},
                                   {.libraries = "fakelib 2"}}) {
    EXPECT_TRUE(
        hashes.insert(TuningCache::key(Process(other).device, fused_convolution()).hash).second);
  }
}

TEST(Key, IgnoresWhatCannotMatter) {
  Process process;
  Problem noisy = fused_convolution();
  noisy.window[0] = noisy.stride[2] = noisy.pad_after[2] = 7;
  noisy.beta = noisy.epsilon = 3;
  noisy.alpha = -0.0F;
  noisy.combine = TENON_COMBINE_ADD;
  noisy.flags = TENON_PROBLEM_CAUSAL;
  noisy.operands[TENON_C].rank = 3;
  noisy.operands[TENON_A].shape[6] = noisy.operands[TENON_A].strides[0] = 99;
  noisy.operands[TENON_OUT].strides[3] = 0;
  noisy.operands[TENON_B].alignment = 4096;
  EXPECT_EQ(TuningCache::key(process.device, noisy).bytes,
            TuningCache::key(process.device, fused_convolution()).bytes);
}

TEST(Cache, FindsInsertsCountsAndResetsFromAnyThread) {
  const TemporaryFolder folder;
  Process process({}, folder.path());
  std::vector<std::jthread> threads;
  for (uint32_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (uint32_t i = 0; i < 40; ++i) {
        insert(process, thread * 20 + i / 2, std::to_string(i));
        EXPECT_EQ(stored_winner(process, numbered(thread * 20 + i / 2)), std::to_string(i));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(process.cache.count(), 80U);
  const fs::path not_ours = files_in(folder)[0].parent_path() / "notes.entry";
  std::ofstream(not_ours) << "keep";
  process.cache.reset();
  EXPECT_EQ(process.cache.count(), 0U);
  EXPECT_EQ(stored_winner(process, numbered(0)), "");
  EXPECT_EQ(files_in(folder), std::vector{not_ours});
  EXPECT_TRUE(
      throws([&] { insert(process, 0, "two\nlines"); }, TENON_INVALID_ARGUMENT, "printable"));
}

TEST(Export, AnEmptyCacheExportsAndImportsAsEmpty) {
  Process process;
  EXPECT_EQ(process.cache.import_json(process.cache.export_json()).entries, 0U);
  EXPECT_EQ(process.cache.count(), 0U);
}

TEST(Export, HasTheSameBytesWhateverTheOrderOfArrival) {
  const TemporaryFolder folder;
  Process forwards, backwards({}, folder.path());
  for (uint32_t i = 0; i < 20; ++i) {
    insert(forwards, i);
    insert(backwards, 19 - i);
  }
  EXPECT_EQ(forwards.cache.export_json(), backwards.cache.export_json());
  EXPECT_EQ(forwards.cache.export_json(), Process({}, folder.path()).cache.export_json());
}

TEST(Export, ThreeFusionsSurviveResetAndImportUnchanged) {
  const TemporaryFolder folder;
  for (const std::string& cache_dir : {std::string(), folder.path().string()}) {
    Process process({}, cache_dir);
    std::vector problems{numbered(0), numbered(1), numbered(2)};
    problems[2].activation = TENON_ACTIVATION_RELU;
    std::vector<CacheEntry> entries;
    for (const Problem& problem : problems) {
      CacheEntry& entry = entries.emplace_back(
          entry_of(fmt::format("\"engine\\{}", problem.variant), problem.variant));
      entry.winner_flags = TENON_CANDIDATE_MATRIX_UNITS;
      entry.workspace_bytes = UINT64_MAX - problem.variant;
      entry.winner_nanoseconds = 1234;
      write_text(entry.fallback, "lean");
      entry.fallback_flags = TENON_CANDIDATE_RECORDABLE;
      entry.fallback_nanoseconds = 5678;
      TuningCache::insert(process.device, problem, entry);
    }
    const std::string exported = process.cache.export_json();
    process.cache.reset();
    process.cache.import_json("\xEF\xBB\xBF" + exported + "\r\n");
    EXPECT_EQ(process.cache.count(), 3U);
    for (size_t i = 0; i < 6; ++i) {
      CacheEntry found;
      ASSERT_TRUE(TuningCache::find(process.device, problems[i % 3], found));
      EXPECT_EQ(std::memcmp(&found, &entries[i % 3], found.size), 0) << i;
    }
  }
}

TEST(Import, IsAllOrNothing) {
  const TemporaryFolder folder;
  Process source, process({}, folder.path());
  for (const uint32_t variant : {1, 2}) insert(source, variant);
  insert(process, 1, "mine");
  const std::string good = source.cache.export_json(), before = process.cache.export_json();
  const auto refused = [&](const std::string& json, tenon_status status, const char* part) {
    const auto result = throws([&] { process.cache.import_json(json); }, status, part);
    EXPECT_EQ(process.cache.export_json(), before);
    return result;
  };
  EXPECT_TRUE(refused(replaced(good, "\"key_version\":1", "\"key_version\":7"), TENON_ABORTED,
                      "entry 2: \"key_version\" is 7, and this build of Tenon reads version 1"));
  EXPECT_TRUE(refused(replaced(good, "\"version\":1", "\"version\":2"), TENON_ABORTED, "is 2"));
  EXPECT_TRUE(refused(replaced(good, "\"nanoseconds\":0", "\"nanoseconds\":-1"),
                      TENON_INVALID_ARGUMENT, "nanoseconds"));
  EXPECT_TRUE(
      refused(replaced(good, "fakelib", "fake\\nlib"), TENON_INVALID_ARGUMENT, "libraries"));
  EXPECT_TRUE(refused(good.substr(0, good.size() - 9), TENON_INVALID_ARGUMENT, "JSON"));
  EXPECT_TRUE(refused("", TENON_INVALID_ARGUMENT, "JSON"));
  EXPECT_TRUE(refused("[1]", TENON_INVALID_ARGUMENT, "format"));
  EXPECT_TRUE(refused(std::string(1 << 20, '['), TENON_INVALID_ARGUMENT, "nesting"));
}

TEST(Import, OfRandomlyDamagedBytesIsRefusedCleanlyOrRoundTrips) {
  Process source, process;
  source.winner(matmul());
  const std::string good = source.cache.export_json();
  std::mt19937 random(5);
  for (int i = 0; i < 2000; ++i) {
    std::string json = good;
    json[random() % json.size()] =
        i % 2 ? static_cast<char>(random()) : json[random() % json.size()];
    process.cache.reset();
    try {
      process.cache.import_json(json);
    } catch (const Exception& error) {
      ASSERT_TRUE(error.status() == TENON_INVALID_ARGUMENT || error.status() == TENON_ABORTED)
          << json;
      ASSERT_EQ(process.cache.count(), 0U);
    }
    const std::string exported = process.cache.export_json();
    process.cache.import_json(exported);
    ASSERT_EQ(process.cache.export_json(), exported);
  }
}

TEST(Import, KeepsAndCountsEntriesForAbsentDevices) {
  Process here, elsewhere({.device_name = "Caf\xE9 Card"});
  insert(elsewhere, 0, "theirs");
  insert(here, 0, "ours");
  elsewhere.cache.import_json(here.cache.export_json());
  const std::string fleet = elsewhere.cache.export_json();
  const TuningCache::Imported imported = here.cache.import_json(fleet);
  EXPECT_EQ(imported.entries, 2U);
  EXPECT_EQ(imported.for_absent_devices, 1U);
  EXPECT_EQ(here.cache.export_json(), fleet);
  EXPECT_EQ(stored_winner(here, numbered(0)), "ours");
}

TEST(Import, KeepsAnEntryThatTookMoreEffort) {
  Process source, process;
  for (const uint32_t variant : {0, 1}) insert(source, variant, "imported");
  TuningCache::insert(process.device, numbered(0), entry_of("thorough", TENON_EFFORT_THOROUGH));
  insert(process, 1, "quick");
  process.cache.import_json(source.cache.export_json());
  EXPECT_EQ(stored_winner(process, numbered(0)), "thorough");
  EXPECT_EQ(stored_winner(process, numbered(1)), "imported");
}

TEST(Disk, ASecondProcessMakesTheSameChoicesAndListsAndTimesNothing) {
  const TemporaryFolder folder;
  const FakeOptions options =
      offering({{.id = "slow", .nanoseconds = 900}, {.id = "fast", .nanoseconds = 100}});
  Operation::many(Process(options, folder.path()).device, {matmul(), convolution()});
  Process second(options, folder.path());
  EXPECT_TRUE(Operation::is_supported(second.device, matmul()));
  for (const Operation& operation : Operation::many(second.device, {matmul(), convolution()})) {
    EXPECT_EQ(operation.report().source, TENON_CHOICE_CACHED);
    EXPECT_STREQ(operation.report().winner, "fast");
    EXPECT_EQ(operation.report().first_guess_nanoseconds, 900U);
  }
  EXPECT_EQ(second.fake.calls("operations.list") + second.fake.calls("operations.run"), 0U);
  EXPECT_EQ(second.fake.calls("operations.prepare.compiled"), 2U);
}

TEST(Disk, CompiledCodeStaysLocalAndIsAddedToAnImportedEntry) {
  const TemporaryFolder folder;
  Process source;
  source.winner(matmul());
  const std::string exported = source.cache.export_json();
  EXPECT_EQ(exported.find("fake code"), std::string::npos);
  Process process({}, folder.path());
  process.cache.import_json(exported);
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_CACHED);
  EXPECT_TRUE(contents(files_in(folder).at(0)).ends_with("}\nfake code"));
}

TEST(Disk, AVersionThatChangesMissesAndOneThatChangesBackHits) {
  const TemporaryFolder folder;
  for (const FakeOptions& options :
       {FakeOptions{}, {.driver_version = "2"}, {.libraries = "fakelib 2"}}) {
    EXPECT_EQ(Process(options, folder.path()).source(matmul()), TENON_CHOICE_RACED);
  }
  EXPECT_EQ(Process({}, folder.path()).source(matmul()), TENON_CHOICE_CACHED);
}

TEST(Disk, AnUnknownCandidateIsNeverRunAndItsEntryHeals) {
  Process process;
  TuningCache::insert(process.device, matmul(), entry_of("gone", TENON_EFFORT_THOROUGH));
  const Operation operation(process.device, matmul());
  EXPECT_STREQ(operation.report().winner, "plain");
  EXPECT_TRUE(std::string(operation.report().rejections).starts_with("gone: "));
  EXPECT_EQ(stored_winner(process, matmul()), "plain");
}

TEST(Disk, ADamagedEntryIsAMissAndHeals) {
  const TemporaryFolder folder;
  const auto source = [&] { return Process({}, folder.path()).source(matmul()); };
  source();
  const fs::path file = files_in(folder).at(0);
  const std::string good = contents(file);
  for (const std::string& damaged :
       {std::string(), good.substr(0, good.size() - 1), replaced(good, "1000", "1001"),
        replaced(good, "code", "c0de")}) {
    std::ofstream(file) << damaged;
    EXPECT_EQ(Process({}, folder.path()).cache.count(), 0U);
    EXPECT_EQ(source(), TENON_CHOICE_RACED);
    EXPECT_EQ(source(), TENON_CHOICE_CACHED);
  }
}

TEST(Disk, AFolderThatCannotBeWrittenFailsAnImportButNeverARun) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "file") << "in the way";
  Process process({}, folder.path() / "file");
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_RACED);
  EXPECT_EQ(process.source(matmul()), TENON_CHOICE_CACHED);
  EXPECT_TRUE(throws([&] { process.cache.import_json(process.cache.export_json()); },
                     TENON_UNAVAILABLE, "cannot create"));
}

TEST(Disk, KeepsToItsLimit) {
  const TemporaryFolder folder;
  setenv("TENON_CACHE_MIB", "1", 1);
  Process process({}, folder.path());
  for (uint32_t variant = 0; variant < 600; ++variant) insert(process, variant);
  unsetenv("TENON_CACHE_MIB");
  EXPECT_LE(files_in(folder).size() * 4096, 1U << 20);
  EXPECT_GT(files_in(folder).size(), 128U);
}

TEST(Disk, SixteenProcessesWriteAtOnceAndOneIsKilled) {
  const TemporaryFolder folder;
  int ready[2];
  ASSERT_EQ(pipe(ready), 0);
  std::vector<pid_t> writers;
  for (uint32_t writer = 0; writer < 16; ++writer) {
    if (writers.emplace_back(fork()) != 0) continue;
    Process process({}, folder.path());
    // Neighbours share half of their keys. The first writer goes on until it is killed.
    for (uint32_t i = 0; i < 50 || writer == 0; ++i) {
      insert(process, writer * 25 + i % 50);
      if (writer == 0 && i == 50 && write(ready[1], "!", 1) != 1) _exit(1);
    }
    _exit(0);
  }
  close(ready[1]);
  ASSERT_EQ(std::ranges::count(writers, -1), 0);
  char signal = 0;
  EXPECT_EQ(read(ready[0], &signal, 1), 1);
  close(ready[0]);
  kill(writers[0], SIGKILL);
  for (const pid_t writer : writers) {
    int status = 0;
    waitpid(writer, &status, 0);
    EXPECT_EQ(status, writer == writers[0] ? SIGKILL : 0);
  }
  Process reader({}, folder.path());
  EXPECT_EQ(reader.cache.count(), 425U);
  for (uint32_t i = 0; i < 425; ++i) ASSERT_EQ(stored_winner(reader, numbered(i)), "plain") << i;
}

}  // namespace
}  // namespace tenon::testing
