require "sidekiq"
require "sidekiq/api"

class Charge
  include Sidekiq::Worker
  sidekiq_options queue: "work", retry: 0

  def perform(number, details)
    Sidekiq.redis do |redis|
      sleep if redis.exists?("test:slow")
      raise(number.even? ? "Timeout after #{number} s" : "No such user #{number}") if redis.exists?("test:broken")
      redis.rpush("test:ran", number)
    end
  end
end

case ARGV.shift
when "enqueue"
  # A job's own arguments can look like Sidekiq's fields.
  details = {"amount" => 2**53 + 1, "rate" => 1.0, "tags" => [], "retry_count" => 7, "name" => "Zo\u00eb"}
  ARGV.shift.to_i.times { |number| Charge.perform_async(number, details) }
when "retry"
  Sidekiq::DeadSet.new.to_a.sort_by(&:score).each(&:retry)
when "retry_in_bulk" # It begins with the newest.
  Sidekiq::DeadSet.new.retry_all
when "work"
  require "sidekiq/cli"
  Sidekiq::CLI.instance.parse(["-r", __FILE__, "-q", "work", "-c", "2"])
  ARGV.clear
  $LOADED_FEATURES << File.expand_path(__FILE__)
  Sidekiq::CLI.instance.run
end
