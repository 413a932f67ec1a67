#pragma once

#include <cstdint>
#include <span>

#include "service/monitor/counters.h"
#include "service/resp/creation.h"

namespace bloomgate::resp {

/// How a command adds, checks or removes keys, and how it answers.
struct KeyCommand {
  enum class Form : std::uint8_t {
    /// NAME KEY, with one answer.
    kOne,
    /// NAME KEY..., with an array.
    kMany,
    /// NAME [OPTIONS] ITEMS KEY..., with an array.
    kInsert,
  };

  Family family = Family::kBloom;
  monitor::Operation operation = monitor::Operation::kOther;
  Form form = Form::kOne;
  filter::Edit edit = filter::Edit::kInsert;

  /// Pushes the keys from `first_key` on. Throws if the filter is of the other family, or for a
  /// limit.
  void push_keys(const Command& command, std::size_t first_key, engine::KeyBatch& batch) const;
  /// `answers` may hold engine::kNoRoom.
  void write_answers(const Reply& reply, std::span<const std::uint8_t> answers) const;
  /// For a check or a remove on a filter that does not exist.
  void answer_for_missing(const Call& call) const;

  /// From start to end, creating the filter if need be. It may block.
  void run(const Call& call, const Creation& creation) const;
};

}  // namespace bloomgate::resp
