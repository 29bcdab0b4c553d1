require "sinatra/base"

class Board < Sinatra::Base
  NOTES = File.join(ENV.fetch("STATE_DIRECTORY"), "notes")

  get("/") { "board" }
  get("/notes") { File.read(NOTES) }

  post "/notes" do
    request.body.rewind
    File.write(NOTES, "#{request.body.read}\n", mode: "a")
    201
  end
end

run Board
